#pragma once

#include <functional>

#include "plan/verifier/wiring.hpp"

namespace peerloom::plan::verifier {

/// A step, run for one round.
struct Event {
  StepId id;
  int round = 0;
};

/// Runs each rank as one worker, and hands `visit` the events in an order in which they can happen.
/// Reports a deadlock, or a run too long to follow.
void run(const Wiring& wiring, int rounds, Findings& findings, const std::function<void(Event)>& visit);

/// Runs enough rounds to meet any deadlock. A plan that ends as one worker a rank ends however it is folded.
void check_deadlock(const Wiring& wiring, Findings& findings);

}  // namespace peerloom::plan::verifier
