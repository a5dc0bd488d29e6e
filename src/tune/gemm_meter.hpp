#pragma once

#include <cstddef>
#include <cstdint>

#include "peerloom/gemm_options.hpp"
#include "peerloom/options.hpp"

namespace peerloom::tune {

struct GemmShape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  /// `b` lies column by column, as the weights of a linear layer do.
  bool transposed = false;
};

struct GemmRow {
  double time_us = 0;
  /// Among a sample of the result.
  std::size_t wrong = 0;
};

/// On random data. Where there are graphs, a call's share of the median replay; otherwise the median call.
GemmRow measure_gemm(Backend backend, const GemmOptions& plan, const GemmShape& shape);

}  // namespace peerloom::tune
