#pragma once

#include <span>
#include <vector>

#include "plan/verifier/findings.hpp"

namespace peerloom::plan::verifier {

/// A value for each step of a plan.
template <class T>
class StepMap {
 public:
  explicit StepMap(const Plan& plan, const T& initial = {}) {
    for (const auto& steps : plan.steps) rows_.emplace_back(steps.size(), initial);
  }

  T& operator[](StepId id) { return rows_[id.rank][id.index]; }
  const T& operator[](StepId id) const { return rows_[id.rank][id.index]; }

 private:
  std::vector<std::vector<T>> rows_;
};

/// A well-formed plan, with each wait joined to its signals and each read of a packet to its writer.
class Wiring {
 public:
  /// Reports the flags and packets that do not pair up.
  Wiring(const Plan& plan, Findings& findings);

  const Plan& plan() const { return plan_; }
  const Step& step(StepId id) const { return plan_.steps[id.rank][id.index]; }
  /// The steps that must have run before this one can.
  std::span<const StepId> awaited(StepId id) const { return awaited_[id]; }

 private:
  void join_flags(Findings& findings);
  void join_flag(StepId wait, const Flag& flag, std::optional<StepId> signal, Findings& findings);
  void join_packets(Findings& findings);

  const Plan& plan_;
  StepMap<std::vector<StepId>> awaited_;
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
