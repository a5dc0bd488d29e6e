#pragma once

#include "plan/lowering/dataflow.hpp"
#include "plan/lowering/schedule.hpp"

namespace peerloom::plan {

/// Gives each scratch value a fresh chunk at each rank that reads it: a packet chunk at a peer of its
/// writer, scratch at the writer itself. Nothing is written twice, so only packets order ranks.
void push_packets(Dataflow& flow);

/// Numbers each rank's packet chunks by level and then by sender, from rank + 1 round.
void number_packets(Dataflow& flow, const Schedule& schedule);

}  // namespace peerloom::plan
