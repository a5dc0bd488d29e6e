#pragma once

#include "plan/verifier/wiring.hpp"

namespace peerloom::plan::verifier {

/// Follows every input chunk through a plan that has no race, and reports each output chunk that ends up
/// with anything but what the collective asks for. Fills in the report's order and roundings.
void check_results(const Wiring& wiring, Findings& findings, Report& report);

}  // namespace peerloom::plan::verifier
