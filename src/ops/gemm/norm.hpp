#pragma once

#include <string>
#include <string_view>

#include "peerloom/gemm_options.hpp"

namespace peerloom::ops::gemm {

/// Throws an `InvalidArgument` unless types, lengths and places fit. Returns the number of rows.
std::size_t check(const RmsNorm& norm, std::string_view call);

// Both add the sums in `output` to the residual, and replace them by its norm.

void normalise_on_host(const RmsNorm& norm);

inline constexpr const char* norm_kernel_name = "run_norm";
std::string norm_source(DataType type);

}  // namespace peerloom::ops::gemm
