#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.hpp"

namespace peerloom::plan {

/// Stands for how a plan nests and orders the ranks' values in each result. Two plans of one built-in
/// collective give the same bits if theirs are equal.
using Order = std::vector<std::vector<std::uint64_t>>;

/// Of a sound plan, over all its modes.
Order order_of(const Plan& plan);

}  // namespace peerloom::plan
