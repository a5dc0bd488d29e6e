#pragma once

#include <span>

#include "plan/lowering/dataflow.hpp"

namespace peerloom::plan {

/// The operations, with each copy made a further destination of an earlier operation of its rank that has
/// the same value in hand, wherever the write can safely happen that early.
Dataflow fuse(const Plan& shape, std::span<const Operation> operations);

/// Drops writes to scratch that nothing reads, and the operations that are then left with no destination.
void drop_dead_writes(Dataflow& flow);

}  // namespace peerloom::plan
