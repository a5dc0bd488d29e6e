#include "plan/chunks.hpp"

#include <fmt/core.h>

#include <array>

namespace peerloom::plan {

std::string describe(const Chunk& chunk) {
  constexpr std::array names{"input", "output", "scratch", "packets"};
  const auto buffer = static_cast<std::size_t>(chunk.buffer);
  return fmt::format("{}[{}] of rank {}", buffer < names.size() ? names[buffer] : "invalid", chunk.index,
                     chunk.rank);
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
