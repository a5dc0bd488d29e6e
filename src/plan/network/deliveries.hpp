#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "plan/hosts.hpp"
#include "plan/verifier/wiring.hpp"

namespace peerloom::plan::network {

using verifier::StepId;

/// In a plan whose far moves are split.
inline bool is_put(const Plan& plan, int rank, const Step& step) {
  return moves_data(step) && are_apart(plan, rank, step.destinations.front().rank);
}

/// Hands `visit` the steps of one round of a sound plan in an order in which they can run, each with the
/// steps that it awaits. Credits are for other rounds, and are left out.
void follow_one_round(const Plan& plan, const std::function<void(StepId, std::span<const StepId>)>& visit);

/// What becomes of the value that a put writes.
struct Delivery {
  StepId put;
  /// The first signal step that follows on the put's worker.
  std::optional<StepId> next_signal{};
  bool read_by_owner = false;
  bool read_by_others = false;
  /// The owner's reads whose worker has not waited for a signal that the put's worker sent after it.
  std::vector<StepId> unannounced_reads{};

  /// See `posted_puts`.
  bool is_posted() const { return read_by_owner && !read_by_others && unannounced_reads.empty(); }
};

/// One for each put.
std::vector<Delivery> deliveries(const Plan& plan);

}  // namespace peerloom::plan::network
