#pragma once

#include <string>

#include "peerloom/types.hpp"
#include "plan/plan.hpp"

namespace peerloom::execute {

inline constexpr const char* plan_kernel_name = "run_plan";

/// The one kernel that is not generated.
inline constexpr const char* transfer_source = "#include \"peerloom/device/detail/transfer.hpp\"\n";
inline constexpr const char* transfer_kernel_name = "run_transfer";

/// Whether any rank touches a peer's input or output.
bool is_direct(const plan::Plan& plan);

/// The source of a kernel that runs one rank's share of the plan, for a message of any size.
///
/// Where the ranks' steps differ only in numbers that follow from the rank, all ranks get the same source,
/// and so ranks in one process compile and load it once.
std::string emit_kernel(const plan::Plan& plan, int rank, DataType type, Reduce op);

}  // namespace peerloom::execute
