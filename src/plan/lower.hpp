#pragma once

#include <span>

#include "peerloom/lowering.hpp"
#include "plan/plan.hpp"
#include "plan/program.hpp"

namespace peerloom::plan {

using peerloom::LoweringOptions;
using peerloom::Protocol;

/// A plan that is right in the program's modes, and for any number of rounds.
/// Throws an `InvalidArgument` if the options do not suit the program.
Plan lower(const Program& program, const LoweringOptions& options = {});

/// The same for operations that a pass has made, which may have several destinations. They must keep the
/// rules that a `Program` enforces, except that they may read an output that holds the caller's data.
Plan lower(const Plan& shape, std::span<const Operation> operations, const LoweringOptions& options);

}  // namespace peerloom::plan
