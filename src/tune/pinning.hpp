#pragma once

#include <sched.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

namespace peerloom::ops {
class Engine;
}

namespace peerloom::tune {

/// Where a rank may run.
struct Allowance {
  std::uint64_t machine = 0;
  cpu_set_t cpus{};
};

/// A CPU for `rank` that no other rank of its machine gets, or nothing if that machine has too few.
/// Ranks get two hardware threads of one core, as `core_of` tells them, only when no whole core is left.
std::optional<int> assign_cpu(std::span<const Allowance> allowed, std::size_t rank,
                              const std::function<int(int cpu)>& core_of);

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
