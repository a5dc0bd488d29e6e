#pragma once

#include <string_view>

#include "peerloom/gemm_options.hpp"

namespace peerloom::ops::fused {

/// Throws an `InvalidArgument` unless types, lengths and places fit. Returns the number of rows.
std::size_t check(const RmsNorm& norm, std::string_view call);

/// Adds the sums in `output` to the residual, and replaces them by its norm.
void normalise_on_host(const RmsNorm& norm);

}  // namespace peerloom::ops::fused
