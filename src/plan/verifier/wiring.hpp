#pragma once

#include <span>
#include <vector>

#include "plan/verifier/findings.hpp"

namespace peerloom::plan::verifier {

/// A well-formed plan, with each wait joined to its signals and each read of a packet to its writer.
class Wiring {
 public:
  /// Reports the flags and packets that do not pair up.
  Wiring(const Plan& plan, Findings& findings);

  const Plan& plan() const { return plan_; }
  const Step& step(StepId id) const { return plan_.steps[id.rank][id.index]; }
  /// The steps that must have run before this one can.
  std::span<const StepId> awaited(StepId id) const { return awaited_[id.rank][id.index]; }

 private:
  void join_flags(Findings& findings);
  void join_packets(Findings& findings);

  const Plan& plan_;
  std::vector<std::vector<std::vector<StepId>>> awaited_;
};

/// Calls `visit(id, step)` for every step of every rank.
template <class Visit>
void for_each_step(const Plan& plan, Visit visit) {
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    for (int index = 0; index < std::ssize(plan.steps[rank]); ++index) {
      visit(StepId{rank, index}, plan.steps[rank][index]);
    }
  }
}

}  // namespace peerloom::plan::verifier
