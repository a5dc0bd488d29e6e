#pragma once

#include <vector>

#include "plan/plan.hpp"
#include "plan/verify.hpp"

namespace peerloom::plan {

/// The copies and reduces of a sound plan, in an order in which one round can run. With no race, every
/// other order moves the same data.
std::vector<Location> moves_in_sequence(const Plan& plan);

}  // namespace peerloom::plan
