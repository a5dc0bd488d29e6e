#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ops/engine.hpp"

namespace peerloom::tune {

/// Collective. Each rank's value, by way of the host and so not of the collectives being measured.
template <class T>
std::vector<T> gather(ops::Engine& engine, const T& mine) {
  return engine.member().gather({.count = sizeof(T), .kind = group::Call::Kind::meet}, mine);
}

/// Starts all ranks at the same moment: a rank that starts early counts the wait for its peers as its own
/// time.
class LineUp {
 public:
  /// Collective. `own_cores` says that no rank that spins can keep another from running.
  LineUp(ops::Engine& engine, bool own_cores);

  /// Collective.
  void wait();

 private:
  void spin_on_flags();
  void spin_on_clock();

  ops::Engine& engine_;
  /// Each rank's count of its arrivals, if the ranks may spin on each other's memory.
  std::shared_ptr<const group::Region> flags_;
  std::uint64_t arrivals_ = 0;
};

}  // namespace peerloom::tune
