#include "plan/chunks.hpp"

#include <fmt/core.h>

#include "plan/names.hpp"

namespace peerloom::plan {

std::string describe(const Chunk& chunk) {
  return fmt::format("{}[{}] of rank {}", name_of(chunk.buffer), chunk.index, chunk.rank);
}

std::optional<Chunk> input_under(const Chunk& chunk, Collective collective, int split) {
  if (chunk.buffer != Buffer::output) return std::nullopt;
  switch (collective) {
    case Collective::all_to_all:
    case Collective::broadcast:
    case Collective::reduce:
    case Collective::all_reduce: return Chunk{chunk.rank, Buffer::input, chunk.index};
    case Collective::scatter:
    case Collective::reduce_scatter:
      return Chunk{chunk.rank, Buffer::input, chunk.rank * split + chunk.index};
    case Collective::gather:
    case Collective::all_gather:
      if (chunk.index / split == chunk.rank) return Chunk{chunk.rank, Buffer::input, chunk.index % split};
  }
  return std::nullopt;
}

}  // namespace peerloom::plan
