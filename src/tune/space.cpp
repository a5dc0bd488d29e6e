#include "tune/space.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "algorithms/catalog.hpp"
#include "base/arithmetic.hpp"
#include "execute/cut.hpp"
#include "execute/device/emit.hpp"
#include "ops/collectives.hpp"
#include "peerloom/error.hpp"
#include "plan/staged.hpp"

namespace peerloom::tune {
namespace {

using ops::Recipe;

/// Those that the kernel grants as they are asked for.
std::vector<int> threads(const plan::Plan& plan) {
  plan::Plan shape{.name = "", .packet_chunks = plan.packet_chunks, .steps = {}};
  // With packets the default is no one number, but follows the message's size.
  const int usual = plan.packet_chunks != 0 && plan.threads == 0 ? 0 : execute::threads_for(plan);
  std::vector<int> values;
  for (shape.threads = 128; shape.threads <= 1024; shape.threads *= 2) {
    if (execute::threads_for(shape) == shape.threads && shape.threads != usual)
      values.push_back(shape.threads);
  }
  return values;
}

bool keeps_all_workers_busy(const plan::Plan& plan) {
  return std::ranges::any_of(plan.steps.front(), [&](const plan::Step& step) {
    return step.worker == plan.workers - 1 && plan::moves_data(step);
  });
}

}  // namespace

Space::Space(ops::Engine& engine, const Workload& workload, int blocks,
             std::span<const plan::LoadedPlan> plans, Drop drop)
    : engine_(engine),
      plans_(engine.collectives().tuned_plans()),
      workload_(workload),
      drop_(std::move(drop)),
      blocks_(blocks) {
  for (const algorithms::Algorithm& algorithm : algorithms::catalog()) {
    if (algorithm.collective != workload.collective) continue;
    if (algorithm.needs_symmetric && engine.member().spans_hosts()) continue;
    const Recipe recipe{algorithm.collective, std::string(algorithm.name)};
    if (is_sound(recipe) && !is_built_in_already(recipe, built_in_)) built_in_.push_back(recipe);
  }
  for (const plan::LoadedPlan& loaded : plans) {
    if (loaded.plan.custom || loaded.plan.collective != workload.collective) continue;
    try {
      own_.push_back(take(loaded));
    } catch (const InvalidArgument& error) {
      drop_({workload.collective, loaded.plan.name, std::make_shared<plan::Plan>()}, error.what());
    }
  }
}

Space::Own Space::take(const plan::LoadedPlan& loaded) {
  plan::require_sound(plan::verify(loaded));
  const auto recipe_of = [&](plan::Plan plan) {
    plan.name = same_name(loaded.plan.name, "") ? "unnamed" : loaded.plan.name;
    return Recipe{workload_.collective, plan.name, std::make_shared<const plan::Plan>(plan)};
  };
  const Recipe direct = recipe_of(loaded.plan);
  const Recipe staged = recipe_of(plan::staged(loaded.plan));
  plans_.prove(staged);
  const bool as_it_is = !engine_.member().spans_hosts() && plans_.prove(direct).serves(workload_.in_place);
  return {as_it_is ? direct : staged, staged};
}

bool Space::is_sound(const Recipe& recipe) {
  try {
    plans_.prove(recipe);
    return true;
  } catch (const InvalidArgument& error) {
    drop_(recipe, error.what());
    return false;
  }
}

bool Space::is_built_in_already(const Recipe& recipe, std::span<const Recipe> others) {
  const plan::Plan& plan = plans_.prove(recipe).plan;
  return std::ranges::any_of(others, [&](const Recipe& other) {
    const plan::Plan& known = plans_.prove(other).plan;
    return known.steps == plan.steps && known.split == plan.split && known.depth == plan.depth;
  });
}

bool Space::may_replace(const Recipe& recipe, bool symmetric, std::uint16_t built_in) {
  const ops::TunedPlans::Proof& proof = plans_.prove(recipe);
  if (!(symmetric ? proof.serves(workload_.in_place) : proof.takes_any_buffers())) return false;
  return engine_.member().settings().reduction_order == ReductionOrder::any ||
         plans_.keeps_bits(proof, workload_.type, built_in);
}

std::vector<Recipe> Space::algorithms(bool symmetric, std::uint16_t built_in) {
  const std::vector<Recipe> incumbent{
      {workload_.collective, std::string(algorithms::catalog()[built_in].name)}};
  std::vector<Recipe> recipes;
  for (const Recipe& recipe : built_in_) {
    if (may_replace(recipe, symmetric, built_in) && !is_built_in_already(recipe, incumbent))
      recipes.push_back(recipe);
  }
  for (const Own& own : own_) {
    const Recipe& recipe = symmetric ? own.direct : own.staged;
    if (may_replace(recipe, symmetric, built_in)) {
      recipes.push_back(recipe);
    } else {
      drop_(recipe,
            "it reduces in another order than the default, and would change a result's bits; "
            "PEERLOOM_REDUCTION_ORDER=any allows that");
    }
  }
  return recipes;
}

std::vector<int> Space::pieces(const plan::Plan& plan, std::size_t chunk_bytes) const {
  const execute::Footprint footprint(plan);
  if (footprint.scratch_chunks == 0) return {};
  // Calls alternate between the halves of the staging area.
  const std::size_t room =
      engine_.member().settings().staging_bytes.value_or(0) / 2 / footprint.scratch_chunks;
  const std::size_t longest = std::min(room, chunk_bytes);
  constexpr std::size_t shortest = 8 << 10;
  std::vector<int> values;
  if (longest <= shortest) return values;
  for (std::size_t piece = shortest; piece < 2 * longest && piece <= std::size_t{1} << 20; piece *= 2)
    values.push_back(static_cast<int>(piece));
  return values;
}

std::vector<int> Space::replicas(const plan::Plan& plan, std::size_t chunk_bytes) const {
  constexpr std::size_t most_values = 6;
  const std::size_t most = std::min(static_cast<std::size_t>(blocks_ / plan.workers),
                                    divide_up(chunk_bytes, 2 * execute::piece_unit));
  std::vector<int> values;
  for (std::size_t count = most; most > 1 && count != 0 && values.size() < most_values; count /= 2)
    values.push_back(static_cast<int>(count));
  return values;
}

std::vector<int> Space::workers(const Recipe& recipe) {
  std::vector<int> values;
  if (recipe.plan) {
    for (int count = std::min(recipe.plan->workers / 2, blocks_); count != 0; count /= 2)
      values.push_back(count);
    return values;
  }
  Recipe varied = recipe;
  for (varied.workers = 2; varied.workers <= std::min({blocks_, engine_.size(), 8}); varied.workers *= 2) {
    if (!is_sound(varied) || !keeps_all_workers_busy(plans_.prove(varied).plan)) break;
    values.push_back(varied.workers);
  }
  return values;
}

std::vector<Recipe> Space::neighbours(const Recipe& recipe, Dimension dimension, std::size_t block_bytes) {
  const ops::TunedPlans::Proof& proof = plans_.prove(recipe);
  const std::size_t chunk_bytes =
      execute::chunk_bytes(block_bytes, static_cast<std::size_t>(proof.plan.split));
  std::vector<Recipe> recipes;
  const auto vary = [&](int Recipe::*field, const std::vector<int>& values) {
    for (const int value : values) {
      if (value != recipe.*field) recipes.emplace_back(recipe).*field = value;
    }
  };
  switch (dimension) {
    case Dimension::piece: vary(&Recipe::piece_bytes, pieces(proof.plan, chunk_bytes)); break;
    case Dimension::replicas: vary(&Recipe::replicas, replicas(proof.plan, chunk_bytes)); break;
    case Dimension::threads:
      vary(&Recipe::threads, blocks_ != 0 ? threads(proof.plan) : std::vector<int>());
      break;
    case Dimension::workers: vary(&Recipe::workers, workers(recipe)); break;
    case Dimension::protocol: {
      if (recipe.plan || recipe.protocol || proof.needs != plan::Exposure() || engine_.size() == 1) break;
      const Recipe other{recipe.collective, recipe.algorithm, nullptr,
                         proof.plan.packet_chunks != 0 ? Protocol::signals : Protocol::packets};
      if (is_sound(other) && !is_built_in_already(other, built_in_)) recipes.push_back(other);
    }
  }
  return recipes;
}

}  // namespace peerloom::tune
