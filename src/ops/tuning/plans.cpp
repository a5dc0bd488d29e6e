#include "ops/tuning/plans.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "algorithms/catalog.hpp"
#include "ops/repertoire.hpp"
#include "peerloom/error.hpp"
#include "plan/across_hosts.hpp"
#include "plan/fold.hpp"
#include "plan/verify.hpp"

namespace peerloom::ops {
namespace {

constexpr std::size_t most_tuned = 0x10000 - group::first_tuned_algorithm;

plan::Plan steps_of(const Recipe& recipe, const group::Member& member) {
  if (!recipe.plan) {
    return algorithms::find(recipe.collective, recipe.algorithm)
        .build_on(member.hosts(), 0, {recipe.protocol, std::max(recipe.workers, 1)});
  }
  if (recipe.plan->ranks() != member.size()) {
    throw InvalidArgument(
        fmt::format("the plan is for {} ranks, but the group has {}", recipe.plan->ranks(), member.size()));
  }
  plan::require_sound(plan::verify(*recipe.plan));
  return recipe.workers != 0 ? plan::fold(*recipe.plan, recipe.workers) : *recipe.plan;
}

bool rounds(DataType type) {
  using enum DataType;
  return type != int8 && type != uint8 && type != int32 && type != uint32 && type != int64 && type != uint64;
}

}  // namespace

const TunedPlans::Proof& TunedPlans::prove(const Recipe& recipe) {
  const Recipe steps = recipe.without_geometry();
  if (const auto known = std::ranges::find(proofs_, steps, &Proof::recipe); known != proofs_.end())
    return *known;
  if (is_rooted(recipe.collective))
    throw InvalidArgument(fmt::format("{} has a root, and is not tuned", name_of(recipe.collective)));
  plan::Plan plan = steps_of(recipe, member_);
  const plan::Exposure needs = needs_of(plan);
  plan.hosts.clear();
  if (member_.spans_hosts()) plan = plan::across_hosts(std::move(plan), member_.hosts());
  const plan::Report report = plan::verify(plan);
  plan::require_sound(report);
  plan::Order order = reduces(recipe.collective) ? plan::order_of(plan) : plan::Order();
  return proofs_.emplace_back(
      Proof{steps, std::move(plan), needs, std::move(order), report.rank_order && report.roundings <= 1});
}

bool TunedPlans::keeps_bits(const Proof& proof, DataType type, std::uint16_t built_in) {
  const algorithms::Algorithm& other = algorithms::catalog()[built_in];
  return !reduces(other.collective) || !rounds(type) ||
         proof.order == prove({other.collective, std::string(other.name)}).order;
}

std::uint16_t TunedPlans::add(const Recipe& recipe) {
  const auto position =
      static_cast<std::size_t>(std::ranges::find(tuned_, recipe, &Tuned::recipe) - tuned_.begin());
  if (position == most_tuned)
    throw InvalidArgument(fmt::format("a group can have no more than {} tuned plans", most_tuned));
  if (position == tuned_.size()) {
    Tuned tuned{recipe, &prove(recipe)};
    executor_.admit(plan_of(tuned));
    tuned_.push_back(std::move(tuned));
  }
  return static_cast<std::uint16_t>(group::first_tuned_algorithm + position);
}

plan::Plan TunedPlans::plan_of(const Tuned& tuned) {
  plan::Plan plan = tuned.proof->plan;
  if (tuned.recipe.threads != 0) plan.threads = tuned.recipe.threads;
  if (tuned.recipe.replicas != 0) plan.replicas = tuned.recipe.replicas;
  if (tuned.recipe.piece_bytes != 0) plan.piece_bytes = tuned.recipe.piece_bytes;
  return plan;
}

}  // namespace peerloom::ops
