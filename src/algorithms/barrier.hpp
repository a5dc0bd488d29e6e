#pragma once

#include "plan/plan.hpp"

namespace peerloom::algorithms {

/// Every rank signals every peer and waits for all. With no dataflow to lower, it is written as a plan.
plan::Plan barrier(int ranks);

}  // namespace peerloom::algorithms
