#pragma once

#include <vector>

#include "plan/plan.hpp"

namespace peerloom::plan {

/// By rank, step and source of a sound plan: for each source of a reduce, the rank whose input it holds,
/// not yet reduced, or -1 if it holds anything else. Other steps have no entries. A pre-multiplied sum
/// multiplies just those sources, so each input is multiplied once.
///
/// Throws an `InvalidArgument` if the answer in place differs from that out of place, as it never does for
/// a lowered program.
std::vector<std::vector<std::vector<int>>> origins(const Plan& plan);

}  // namespace peerloom::plan
