#pragma once

#include <cstddef>

namespace peerloom {

/// A size in up to three dimensions, of which `x` varies fastest: on SYCL it is the last of an `nd_range<3>`.
struct Extent {
  int x = 1;
  int y = 1;
  int z = 1;

  constexpr Extent(int width = 1, int height = 1, int depth = 1) : x(width), y(height), z(depth) {}
};

/// The shape of a launch. On SYCL a block is a work-group, and a thread is a work-item.
struct Grid {
  Extent blocks{};
  /// In each block.
  Extent threads{};
  /// Each block's dynamic shared memory.
  std::size_t shared_bytes = 0;
};

}  // namespace peerloom
