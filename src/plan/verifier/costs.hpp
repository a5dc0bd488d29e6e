#pragma once

#include "plan/verifier/wiring.hpp"

namespace peerloom::plan::verifier {

/// Fills in the report's traffic and its longest chain of waits, for a plan that does not deadlock.
void measure_costs(const Wiring& wiring, Findings& findings, Report& report);

}  // namespace peerloom::plan::verifier
