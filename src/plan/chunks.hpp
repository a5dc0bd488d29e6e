#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace peerloom::plan {

/// "input[2] of rank 1".
std::string describe(const Chunk& chunk);

/// The input chunk that is the same memory as `chunk` in a call in place, if `chunk` is such an output.
std::optional<Chunk> input_under(const Chunk& chunk, Collective collective, int split);

/// The position of `peer` in the list rank + 1, rank + 2, ..., which wraps round and ends with `rank`.
constexpr int position_after(int rank, int peer, int ranks) { return (peer - rank - 1 + ranks) % ranks; }

/// A value for each chunk, made on first use. It is kept in pages, so that a high index costs little.
/// A look-up may invalidate references from earlier ones.
template <class T>
class ChunkMap {
 public:
  explicit ChunkMap(int ranks) : rows_(static_cast<std::size_t>(ranks) * buffers) {}

  T& operator[](const Chunk& chunk) {
    auto& row = rows_[chunk.rank * buffers + static_cast<std::size_t>(chunk.buffer)];
    const auto index = static_cast<std::size_t>(chunk.index);
    if (index / page_size >= row.size()) row.resize(index / page_size + 1);
    auto& page = row[index / page_size];
    if (index % page_size >= page.size()) page.resize(index % page_size + 1);
    return page[index % page_size];
  }

 private:
  static constexpr std::size_t buffers = 4;
  static constexpr std::size_t page_size = 128;

  std::vector<std::vector<std::vector<T>>> rows_;
};

}  // namespace peerloom::plan
