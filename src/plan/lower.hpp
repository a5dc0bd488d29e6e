#pragma once

#include <cstdint>

#include "plan/plan.hpp"
#include "plan/program.hpp"

namespace peerloom::plan {

/// How a rank learns that a peer's data is there.
enum class Protocol : std::uint8_t {
  signals,
  /// Every scratch value that crosses ranks is pushed into a packet chunk at its reader. The program may
  /// not touch a peer's input or output.
  packets,
};

struct LoweringOptions {
  Protocol protocol = Protocol::signals;
  /// Overlaps rounds, so that every wait is for a signal of an earlier iteration. Needs signals.
  bool pipelined = false;
  /// For each rank.
  int workers = 1;
  /// How many rounds can be under way at once, each in its own copy of the scratch. 0 leaves the choice to
  /// lowering. Needs signals.
  int depth = 0;
  /// Lets scratch chunks share memory wherever the order that the program needs anyway allows it.
  bool reuse_scratch = false;
};

/// A plan that is right in place and out of place, and for any number of rounds.
/// Throws an `InvalidArgument` if the options do not suit the program.
Plan lower(const Program& program, const LoweringOptions& options = {});

}  // namespace peerloom::plan
