#pragma once

#include "plan/lowering/dataflow.hpp"
#include "plan/lowering/schedule.hpp"

namespace peerloom::plan {

/// Renumbers scratch so that a chunk takes the place of one that its writer already knows to be finished
/// with. So no operation moves to a later level. The operations are reordered, and need a new schedule.
void reuse_scratch(Dataflow& flow, const Schedule& schedule);

}  // namespace peerloom::plan
