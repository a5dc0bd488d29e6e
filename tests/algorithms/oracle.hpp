#pragma once

#include <string>

#include "plan/plan.hpp"

namespace peerloom::oracle {

/// Runs a small plan of a built-in collective in every interleaving, for 1 to `depth` + 2 rounds, in place
/// and out of place, on its own workers and on one a rank. Returns the first thing that goes wrong, or
/// nothing. It shares no code with the verifier, and knows nothing of clocks.
std::string find_fault(const plan::Plan& plan);

}  // namespace peerloom::oracle
