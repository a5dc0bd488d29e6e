#pragma once

#include "peerloom/lowering.hpp"
#include "plan/plan.hpp"
#include "plan/program.hpp"

namespace peerloom::plan {

using peerloom::LoweringOptions;
using peerloom::Protocol;

/// A plan that is right in the program's modes, and for any number of rounds.
/// Throws an `InvalidArgument` if the options do not suit the program.
Plan lower(const Program& program, const LoweringOptions& options = {});

}  // namespace peerloom::plan
