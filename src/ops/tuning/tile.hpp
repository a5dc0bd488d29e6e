#pragma once

#include <cstdint>
#include <string>

#include "peerloom/gemm_options.hpp"

namespace peerloom::ops {

/// The tile that the tuner has found for one matrix product with a row-major result.
struct TunedTile {
  struct Key {
    std::string device{};
    Backend backend = Backend::cuda;
    DataType type = DataType::float32;
    bool tf32 = false;
    std::int64_t m = 0;
    std::int64_t n = 0;
    std::int64_t k = 0;
    /// `b` lies column by column. `a` lies row by row.
    bool transposed = false;

    auto operator<=>(const Key&) const = default;
  };

  Key key{};
  Tile tile{};
};

}  // namespace peerloom::ops
