#pragma once

#include <vector>

#include "plan/plan.hpp"

namespace peerloom::algorithms {

/// Every rank signals every peer and waits for all. With no dataflow to lower, it is written as a plan.
plan::Plan barrier(int ranks);

/// Only each host's first rank signals other hosts, once the ranks of its own have arrived. `hosts` is by
/// rank.
plan::Plan hierarchical_barrier(const std::vector<int>& hosts);

}  // namespace peerloom::algorithms
