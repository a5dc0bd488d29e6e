#pragma once

#include "plan/verifier/findings.hpp"

namespace peerloom::plan::verifier {

/// Checks all but the steps themselves: sizes, hosts, modes and a custom collective. It refuses a plan that
/// is past the limits before anything is allocated for it.
void check_shape(const Plan& plan, Findings& findings);

/// Of those checks, the ones on what a custom collective requires of `output`.
void check_requirement(const Plan& plan, const Chunk& output, Findings& findings);

}  // namespace peerloom::plan::verifier
