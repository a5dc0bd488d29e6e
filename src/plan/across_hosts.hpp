#pragma once

#include <vector>

#include "plan/plan.hpp"

namespace peerloom::plan {

/// From a sound plan and each rank's real host, a sound plan with the same result, modes and order of
/// reductions, which asks only three things of a network:
///
///  - A *put*: a copy from one chunk on this host to one scratch chunk on another. It has read its source
///    before its worker's next step begins.
///  - A *get*: a copy from one scratch chunk on another host to one chunk on this host.
///  - A signal.
///
/// No put or get touches packets. A plan that had packets keeps a packet chunk, if only an unused one, and so
/// still runs one round a call. As far as it is safe, the puts to the peers of a signal step stand in one run
/// directly before it on its worker, peer by peer, so that a peer's puts and flags can be one message.
///
/// Throws an `InvalidArgument` if `hosts` is no value for `Plan::hosts`, if a rank touches the input or
/// output of a rank on another host, or if the result would be past the limits of a plan.
Plan across_hosts(Plan plan, const std::vector<int>& hosts);

/// By step of that rank, in a plan that `across_hosts` made: whether it is a put that is *posted*, which
/// means that it only has to land before any later signal of the same rank to the same peer. Any other put
/// must have landed before its worker goes on. This goes through the whole plan.
std::vector<bool> posted_puts(const Plan& plan, int rank);

}  // namespace peerloom::plan
