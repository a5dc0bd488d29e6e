#pragma once

#include "plan/plan.hpp"

namespace peerloom::execute {

/// The same plan, in which the j-th packet chunk that rank s sends to an owner has number j * ranks + s.
///
/// A reduction in rank order then reads the same numbers on every rank, so its addresses are constants.
/// A plan that this would leave with more than twice the packet chunks is returned as it is.
plan::Plan with_packets_by_sender(const plan::Plan& plan);

}  // namespace peerloom::execute
