#pragma once

#include <vector>

#include "plan/plan.hpp"

namespace peerloom::plan {

/// A value for `Plan::hosts` in which ranks fill the hosts in turn. The last host may have fewer.
/// Throws an `InvalidArgument` if either number is out of range.
std::vector<int> fill_hosts(int ranks, int ranks_per_host);

inline int host_of(const Plan& plan, int rank) { return plan.hosts.empty() ? 0 : plan.hosts[rank]; }
/// Whether the two ranks are on different hosts.
inline bool are_apart(const Plan& plan, int a, int b) { return host_of(plan, a) != host_of(plan, b); }

}  // namespace peerloom::plan
