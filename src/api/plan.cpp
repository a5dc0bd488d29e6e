#include "peerloom/plan.hpp"

#include <fmt/core.h>

#include <utility>

#include "algorithms/catalog.hpp"
#include "api/plan_state.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"
#include "plan/file/format.hpp"
#include "plan/fold.hpp"
#include "plan/show/svg.hpp"
#include "plan/show/text.hpp"

namespace peerloom {
namespace {

void refuse_if_any(const Plan& plan, const std::vector<Finding>& findings, std::string_view verb) {
  if (findings.empty()) return;
  throw InvalidArgument(fmt::format("plan {} cannot be {}, since it is not sound: {}: {}", quote(plan.name()),
                                    verb, name_of(findings.front().kind), findings.front().message));
}

}  // namespace

Plan::Plan(std::shared_ptr<const PlanState> state) : state_(std::move(state)) {}

Plan Plan::built_in(Collective collective, std::string_view algorithm, int ranks,
                    const BuiltInOptions& options) {
  if (!is_named(collective)) throw InvalidArgument("the collective is unknown");
  if (options.root != 0 && !is_rooted(collective)) {
    throw InvalidArgument(fmt::format("{} has no root", name_of(collective)));
  }
  const algorithms::Algorithm& found = algorithms::find(collective, algorithm);
  return PlanState::wrap({found.build_on_hosts(ranks, options.ranks_per_host.value_or(ranks), options.root)});
}

Plan Plan::from_file(const std::string& path) { return PlanState::wrap(plan::load_plan(path)); }
Plan Plan::from_json(std::string_view json) {
  return PlanState::wrap(plan::parse_plan(json, "the plan's text"));
}

const std::string& Plan::name() const noexcept { return state_->loaded.plan.name; }
int Plan::ranks() const noexcept { return state_->loaded.plan.ranks(); }
int Plan::root() const noexcept { return state_->loaded.plan.root; }
int Plan::workers() const noexcept { return state_->loaded.plan.workers; }

std::optional<Collective> Plan::collective() const noexcept {
  return state_->loaded.plan.custom ? std::nullopt : std::optional(state_->loaded.plan.collective);
}

Modes Plan::modes() const noexcept {
  return plan::runs_in_place(state_->loaded.plan) ? state_->loaded.plan.modes : Modes::out_of_place;
}

Report Plan::verify() const { return plan::verify(state_->loaded); }

Plan Plan::renamed(std::string name) const {
  plan::LoadedPlan copy = state_->loaded;
  copy.plan.name = std::move(name);
  return PlanState::wrap(std::move(copy));
}

Plan Plan::fold(int workers) const {
  refuse_if_any(*this, verify().findings, "folded");
  return PlanState::wrap({plan::fold(state_->loaded.plan, workers)});
}

std::string Plan::listing() const {
  const Report report = verify();
  return plan::list_steps(state_->loaded.plan, report) + '\n' +
         plan::report_as_text(state_->loaded.plan, report, "plan");
}

std::string Plan::svg() const { return plan::draw_svg(state_->loaded.plan, verify()); }

std::string Plan::to_json() const {
  refuse_if_any(*this, state_->loaded.findings, "written");
  return plan::to_json(state_->loaded.plan);
}

void Plan::save(const std::string& path) const {
  refuse_if_any(*this, state_->loaded.findings, "written");
  plan::save_plan(state_->loaded.plan, path);
}

}  // namespace peerloom
