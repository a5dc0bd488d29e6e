#pragma once

#include <cstdint>

#include "plan/plan.hpp"

namespace peerloom::plan::network {

/// What one round asks of the network, for all ranks together. A signal step is a message to each of its
/// peers on another host, and the puts to that peer that stand in a run directly before it travel in that
/// message.
struct Costs {
  std::int64_t signals_with_data = 0;
  /// Credits among them.
  std::int64_t bare_signals = 0;
  /// Those that travel with no signal.
  std::int64_t lone_puts = 0;
  /// Those that are not posted.
  std::int64_t acknowledged_puts = 0;
  std::int64_t gets = 0;
  /// Of the signals and lone puts, the most that one rank sends.
  int most_from_a_rank = 0;
  /// The most signals between hosts that follow one another.
  int hops = 0;

  std::int64_t messages() const { return signals_with_data + bare_signals + lone_puts; }
};

/// Of a plan that `across_hosts` made.
Costs costs_of(const Plan& plan);

}  // namespace peerloom::plan::network
