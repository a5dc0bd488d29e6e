#pragma once

#include <compare>
#include <vector>

#include "plan/lowering/clocks.hpp"
#include "plan/lowering/schedule.hpp"

namespace peerloom::plan {

/// A signal and its wait, from one lane to another.
struct Link {
  int sender = 0;
  int sender_level = 0;
  int receiver = 0;
  int receiver_level = 0;
  /// Not 0 for a credit, which is sent at the very end of its level and frees scratch for a later round.
  int distance = 0;

  auto operator<=>(const Link&) const = default;
};

struct Synchronization {
  std::vector<Link> links;
  int depth = 1;
};

/// Links for the crossings that others do not imply, and the least depth at which these also order the
/// reuse of scratch. Where no small depth does, it adds credits. In a pipeline, a level is a stage.
/// A `least_depth` other than 0 is kept to, unless a pipeline cannot run with so little.
Synchronization synchronize(const Schedule& schedule, bool pipelined, int least_depth);

/// What those links tell each lane within a round.
Clocks clocks_of_one_round(const Schedule& schedule);

}  // namespace peerloom::plan
