#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ops/tuning/tile.hpp"
#include "peerloom/options.hpp"
#include "tune/gemm_case.hpp"

namespace peerloom::tune {

struct GemmShape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  /// `b` lies column by column, as the weights of a linear layer do.
  bool transposed = false;

  double gflops(double time_us) const {
    return 2e-3 * static_cast<double>(m * n) * static_cast<double>(k) / time_us;
  }
};

/// Throws an `InvalidArgument` that names `call` if the plan is bad, or the host has no room for a shape.
void check_products(std::string_view call, const GemmOptions& plan, std::span<const GemmShape> shapes);

/// Random operands of one shape, whose products are about as large as `a`'s elements.
struct GemmOperands {
  /// Of `d`, there are `d_rows`. The ranks of a group that give one `a_seed` have the same `a`.
  GemmOperands(backend::Device& device, DataType type, const GemmShape& shape, std::int64_t d_rows,
               std::uint64_t a_seed, std::uint64_t b_seed);

  RandomTensor a;
  RandomTensor b;
  RandomTensor d;
};

struct GemmRow {
  double time_us = 0;
  /// Among a sample of the result.
  std::size_t wrong = 0;
};

/// The median of some batches. It follows the tuning file of the settings.
GemmRow measure_gemm(Backend backend, const GemmOptions& plan, const GemmShape& shape);

struct TileContest {
  struct Timing {
    Tile tile{};
    double time_us = 0;
  };
  /// The one that the shape chooses, and the fastest, unless its lead is within the noise.
  Timing incumbent{};
  Timing winner{};
  ops::TunedTile::Key key{};
};

/// Times every tile that an accelerator has for a shape that is not empty. Throws if one gives wrong results.
TileContest search_tiles(Backend backend, const GemmOptions& plan, const GemmShape& shape);

}  // namespace peerloom::tune
