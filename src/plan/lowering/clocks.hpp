#pragma once

#include <span>
#include <vector>

#include "plan/lowering/schedule.hpp"

namespace peerloom::plan {

/// How far a lane is through a round once it has run the operations of `place`.
inline int progress_at(const Place& place) { return 2 * place.level + (place.local ? 2 : 1); }

/// What the lanes know in one round, after the waits of each level, of every lane's progress in round 0.
class Clocks {
 public:
  explicit Clocks(const Schedule& schedule)
      : lanes_(schedule.lanes), progress_(lanes_ * lanes_ * schedule.levels) {}

  std::span<int> at(int lane, int level) { return {&progress_[(level * lanes_ + lane) * lanes_], lanes_}; }

  bool orders(const Dependency& dependency) {
    const auto& [before, after] = dependency;
    return at(after.lane, after.level)[before.lane] >= progress_at(before);
  }

 private:
  std::size_t lanes_;
  std::vector<int> progress_;
};

}  // namespace peerloom::plan
