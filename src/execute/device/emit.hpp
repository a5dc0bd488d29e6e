#pragma once

#include <string>

#include "peerloom/types.hpp"
#include "plan/plan.hpp"

namespace peerloom::execute {

inline constexpr const char* plan_kernel_name = "run_plan";

/// The threads of a worker: what the plan asks for, in whole warps and as far as its kernel can.
int threads_for(const plan::Plan& plan);

/// The source of a kernel that runs one rank's share of the plan, for a message of any size.
///
/// A plan that has hosts is from `plan::across_hosts`, and each of its ranks gets a source of its own.
/// Where the ranks' steps differ only in numbers that follow from the rank, all ranks get the same source,
/// or all but the root, and so it is compiled once.
std::string emit_kernel(const plan::Plan& plan, int rank, DataType type, Reduce op);
/// For a pre-multiplied sum.
std::string emit_scaled_kernel(const plan::Plan& plan, int rank, DataType type);
/// For a call with a count per rank, which takes one of two plans. `staged` has the flags of both.
std::string emit_uneven_kernel(const plan::Plan& staged, const plan::Plan& direct, int rank, DataType type);

}  // namespace peerloom::execute
