#pragma once

#include "plan/verifier/findings.hpp"

namespace peerloom::plan::verifier {

/// Checks the plan's sizes, and each step on its own. After it, every number is safe to index with.
void check_form(const Plan& plan, Findings& findings);

}  // namespace peerloom::plan::verifier
