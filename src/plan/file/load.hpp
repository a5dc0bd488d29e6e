#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/plan.hpp"
#include "plan/verify.hpp"

namespace peerloom::plan {

/// A plan as a file gave it. It may run only if `verify` of this whole struct finds nothing.
struct LoadedPlan {
  Plan plan;
  /// Faults of an imported plan that its translation no longer shows.
  std::vector<Finding> findings{};
};

/// Reads Peerloom's format or MSCCL++'s, told apart by content. Throws an `InvalidArgument` that names
/// `source` and the place in it if the text is neither.
LoadedPlan parse_plan(std::string_view text, const std::string& source);
LoadedPlan load_plan(const std::string& path);
/// Writes Peerloom's format. Throws an `InvalidArgument` if no reader would take a file of that size.
void save_plan(const Plan& plan, const std::string& path);

Report verify(const LoadedPlan& loaded);

}  // namespace peerloom::plan
