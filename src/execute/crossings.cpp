#include "execute/crossings.hpp"

#include <algorithm>

#include "plan/across_hosts.hpp"

namespace peerloom::execute {

using plan::Step;

std::vector<Crossing> crossings_of(const plan::Plan& plan, int rank) {
  const std::vector<Step>& steps = plan.steps[rank];
  std::vector<Crossing> crossings(steps.size());
  if (plan.hosts.empty()) return crossings;
  const auto is_far = [&](int peer) { return plan.hosts[peer] != plan.hosts[rank]; };
  const std::vector<bool> posted = plan::posted_puts(plan, rank);
  for (std::size_t at = 0; at < steps.size(); ++at) {
    const Step& step = steps[at];
    Crossing& crossing = crossings[at];
    if (step.kind == Step::Kind::copy && is_far(step.sources.front().rank))
      crossing.kind = Crossing::Kind::get;
    if (step.kind == Step::Kind::copy && is_far(step.destinations.front().rank))
      crossing = {.kind = Crossing::Kind::put, .confirmed = !posted[at]};
    if (step.kind != Step::Kind::signal || std::ranges::none_of(step.flags, is_far, &plan::Flag::peer))
      continue;

    crossing = {.kind = Crossing::Kind::signal, .distance = step.distance};
    const bool follows_put = at != 0 && crossings[at - 1].kind == Crossing::Kind::put &&
                             steps[at - 1].worker == step.worker && steps[at - 1].stage == step.stage;
    for (const plan::Flag& flag : step.flags) {
      if (follows_put && flag.peer == steps[at - 1].destinations.front().rank &&
          crossings[at - 1].far_flags.empty()) {
        crossings[at - 1].far_flags = {flag};
        crossings[at - 1].distance = step.distance;
      } else {
        (is_far(flag.peer) ? crossing.far_flags : crossing.near_flags).push_back(flag);
      }
    }
  }
  return crossings;
}

bool needs_answers(const plan::Plan& plan) {
  const auto asks = [](const Crossing& crossing) {
    return crossing.kind == Crossing::Kind::get || crossing.confirmed;
  };
  for (int rank = 0; rank < plan.ranks() && !plan.hosts.empty(); ++rank) {
    if (std::ranges::any_of(crossings_of(plan, rank), asks)) return true;
  }
  return false;
}

}  // namespace peerloom::execute
