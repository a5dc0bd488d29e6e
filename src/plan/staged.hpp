#pragma once

#include "plan/plan.hpp"

namespace peerloom::plan {

/// From a sound plan, a sound one that touches no peer's input or output, and serves calls out of place and,
/// if the collective has them, in place. It combines the same values in the same order. It writes the output
/// chunks that the original writes or that must hold something, and no others.
///
/// A plan that is like this already comes back as it is. Any other comes back on one worker a rank.
/// Throws an `InvalidArgument` if it is too large to lower. Near the limits of a plan, it may grow past them.
Plan staged(const Plan& plan);

}  // namespace peerloom::plan
