#pragma once

#include "plan/plan.hpp"

/// The passes of `across_hosts`, in their order. Each takes a sound plan and leaves a sound one.
namespace peerloom::plan::network {

/// A packet chunk that is written from another host becomes scratch with a flag.
void replace_far_packets(Plan& plan);

/// A move with an operand on another host becomes gets, a move within the host, and puts.
void split_far_moves(Plan& plan);

/// Where the owner of a chunk learns of a put only through other ranks, it gets a flag from the sender too.
/// That flag travels with the data, and saves an acknowledgement.
void announce_puts(Plan& plan);

/// Moves puts down to the signal step that has their peer's flag.
void batch_puts(Plan& plan);

}  // namespace peerloom::plan::network
