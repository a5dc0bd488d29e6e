#pragma once

#include "plan/verifier/wiring.hpp"

namespace peerloom::plan::verifier {

/// Reports accesses that nothing orders: between workers, between rounds, and against the caller.
void check_races(const Wiring& wiring, Findings& findings);

}  // namespace peerloom::plan::verifier
