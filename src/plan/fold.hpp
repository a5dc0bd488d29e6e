#pragma once

#include "plan/plan.hpp"

namespace peerloom::plan {

/// A sound plan on at most `workers` workers a rank, which is sound too. Worker w becomes w % workers, and
/// the flags that a worker would then send to itself are dropped. Throws an `InvalidArgument` if `workers`
/// is less than 1.
Plan fold(Plan plan, int workers);

}  // namespace peerloom::plan
