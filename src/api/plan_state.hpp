#pragma once

#include <memory>
#include <utility>

#include "peerloom/plan.hpp"
#include "plan/file/load.hpp"

namespace peerloom {

struct detail::PlanState {
  plan::LoadedPlan loaded;

  static Plan wrap(plan::LoadedPlan loaded) {
    return Plan(std::make_shared<const PlanState>(PlanState{std::move(loaded)}));
  }
  static const PlanState& of(const Plan& plan) { return *plan.state_; }
};

using detail::PlanState;

/// Lives as long as any copy of `plan`. It may run only if `plan::verify` of all of it finds nothing.
inline const plan::LoadedPlan& loaded(const Plan& plan) { return PlanState::of(plan).loaded; }

}  // namespace peerloom
