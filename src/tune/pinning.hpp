#pragma once

#include <sched.h>

#include <functional>
#include <span>
#include <vector>

namespace peerloom::ops {
class Engine;
}

namespace peerloom::tune {

/// For each rank a different CPU from those that it is `allowed`, or nothing if there are too few.
/// Ranks get two hardware threads of one core, as `core_of` tells them, only when no whole core is left.
std::vector<int> assign_cpus(std::span<const cpu_set_t> allowed, const std::function<int(int cpu)>& core_of);

/// While this lives, each CPU rank's thread stays on a core of its own, if there are enough.
class Pinning {
 public:
  /// Collective.
  explicit Pinning(ops::Engine& engine);
  Pinning(const Pinning&) = delete;
  Pinning& operator=(const Pinning&) = delete;
  ~Pinning();

  /// The same on all ranks.
  bool all_pinned() const { return all_pinned_; }

 private:
  cpu_set_t before_{};
  bool pinned_ = false;
  bool all_pinned_ = false;
};

}  // namespace peerloom::tune
