#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench_options.hpp"
#include "peerloom/halo_options.hpp"

namespace peerloom::cli {

/// The arguments of `peerloom bench halo`, as they were typed.
struct HaloArguments {
  BenchArguments run;
  std::optional<std::string> shape, axes, grid, layout, width, boundary, run_bytes, max_blocks;
  bool faces_only = false;
};

/// What they mean.
struct HaloBench {
  BenchOptions run;
  std::vector<HaloAxis> grid{};
  HaloOptions options{};
  Layout layout = Layout::row_major;
  /// Each rank's interior, for each row of the table.
  std::vector<Dimensions> shapes{};
};

/// Throws an `InvalidArgument` that says what would be right.
HaloBench interpret(const HaloArguments& arguments);

}  // namespace peerloom::cli
