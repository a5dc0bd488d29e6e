#include "tune/survey.hpp"

#include <algorithm>

#include "algorithms/catalog.hpp"
#include "tune/race.hpp"

namespace peerloom::tune {
namespace {

bool can_serve(const algorithms::Algorithm& algorithm, const Workload& workload) {
  if (workload.custom() != nullptr || algorithm.collective != workload.collective) return false;
  if (algorithm.needs_symmetric && (workload.buffers != Buffers::symmetric || workload.hosts > 1))
    return false;
  return algorithm.in_place || !workload.in_place;
}

ops::Recipe recipe_of(const Row& row, const Workload& workload) {
  if (row.tuned != nullptr) return *row.tuned;
  ops::Recipe recipe{workload.collective, std::string(row.algorithm)};
  if (workload.plan) recipe.plan = {workload.plan, &workload.plan->loaded.plan};
  return recipe;
}

void add_rivals(Meter& meter, const Series& series, Contest& contest, std::vector<std::string>& faults) {
  constexpr double slice_us = 5'000;
  const auto catalog = algorithms::catalog();
  for (std::size_t number = 0; number < catalog.size(); ++number) {
    const algorithms::Algorithm& algorithm = catalog[number];
    const ops::Recipe recipe{algorithm.collective, std::string(algorithm.name)};
    if (!can_serve(algorithm, series.conditions.workload) || recipe == contest.incumbent.recipe ||
        has_fallen_behind(recipe, series.contests)) {
      continue;
    }
    const auto probe = meter.probe(contest.bytes, {static_cast<std::uint16_t>(number), algorithm.rank_order});
    if (const Faults found = probe->check(); found.total() != 0) {
      faults.push_back(
          describe_faults({.bytes = contest.bytes, .faults = found, .algorithm = algorithm.name}));
      continue;
    }
    contest.timings.push_back(
        {recipe, median({probe->sample(slice_us), probe->sample(slice_us), probe->sample(slice_us)})});
  }
}

}  // namespace

Series survey(Meter& meter, std::span<const Row> rows, std::vector<std::string>& faults) {
  Series series{meter.conditions()};
  std::vector<std::size_t> sizes;
  std::vector<const Row*> kept;
  for (const Row& row : rows) {
    if (row.bytes <= (sizes.empty() ? 0 : sizes.back()) || row.faults.total() != 0) continue;
    sizes.push_back(row.bytes);
    kept.push_back(&row);
  }
  for (std::size_t position = 0; position < sizes.size(); ++position) {
    const Timing ran{recipe_of(*kept[position], series.conditions.workload), kept[position]->time_us};
    const Sizes cell = cell_of(sizes, position);
    Contest contest{.bytes = sizes[position], .cell = cell, .won = cell};
    contest.incumbent = contest.timings.emplace_back(ran);
    add_rivals(meter, series, contest, faults);
    contest.winner = std::ranges::min(contest.timings, {}, &Timing::time_us);
    contest.replaced = contest.winner.recipe != ran.recipe;
    series.contests.push_back(std::move(contest));
  }
  return series;
}

}  // namespace peerloom::tune
