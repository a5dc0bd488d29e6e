#pragma once

#include "plan/lowering/dataflow.hpp"

namespace peerloom::plan {

/// Gives each operation that is not pinned a worker. A rank deals the message's chunks out to its workers
/// in turn, and all that it does to one chunk stays on one worker, so workers seldom wait for each other.
void assign_workers(Dataflow& flow);

}  // namespace peerloom::plan
