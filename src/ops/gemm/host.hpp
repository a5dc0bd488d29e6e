#pragma once

#include "ops/gemm/problem.hpp"

namespace peerloom::ops::gemm {

/// With the system's BLAS, a panel at a time, so that it needs a few MiB whatever the shape.
void run_on_host(const Problem& problem, const GemmOptions& plan);

}  // namespace peerloom::ops::gemm
