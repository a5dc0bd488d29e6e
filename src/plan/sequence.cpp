#include "plan/sequence.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "peerloom/error.hpp"
#include "plan/verifier/run.hpp"

namespace peerloom::plan {

std::vector<Location> moves_in_sequence(const Plan& plan) {
  std::vector<Finding> faults;
  verifier::Findings findings(plan, faults);
  const verifier::Wiring wiring(plan, findings);
  std::vector<Location> moves;
  verifier::run(wiring, 1, findings, [&](verifier::Event event) {
    const Step& step = wiring.step(event.id);
    if (moves_data(step)) moves.push_back({event.id.rank, step.worker, event.id.index});
  });
  if (faults.empty()) return moves;
  throw InvalidArgument(fmt::format("plan {} is not sound: {}", quote(plan.name), faults.front().message));
}

}  // namespace peerloom::plan
