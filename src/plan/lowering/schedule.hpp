#pragma once

#include <compare>
#include <vector>

#include "plan/lowering/dataflow.hpp"

namespace peerloom::plan {

/// Where an operation runs. A lane goes through the levels in turn, and in each it waits, runs the
/// operations that other lanes depend on, signals, and then runs its local work.
struct Place {
  int lane = 0;
  /// The longest chain of dependencies between lanes that leads here.
  int level = 0;
  /// It follows the level's signal.
  bool local = false;

  auto operator<=>(const Place&) const = default;
};

struct Dependency {
  Place before;
  Place after;
};

struct Schedule {
  int lanes = 1;
  /// The last level holds no operation. In it a rank waits for peers that still touch its input or output.
  int levels = 1;
  /// One for each operation.
  std::vector<Place> places{};
  /// The dependencies between lanes within a round.
  std::vector<Dependency> crossings{};
  /// From the last readers of a scratch chunk to its first writer in the next round that uses it.
  std::vector<Dependency> reuses{};
};

/// Puts each operation in the earliest level that its dependencies allow, in place and out of place.
Schedule schedule(const Dataflow& flow);

}  // namespace peerloom::plan
