#include "plan/fold.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "peerloom/error.hpp"

namespace peerloom::plan {
namespace {

/// Such a flag orders nothing: in a plan that does not deadlock, the worker reaches its signal first.
void drop_flags_within_a_worker(std::vector<Step>& steps, int rank) {
  std::map<int, std::vector<int>> workers_at_ends;
  for (const Step& step : steps) {
    for (const Flag& flag : step.flags) {
      if (flag.peer == rank) workers_at_ends[flag.index].push_back(step.worker);
    }
  }
  for (Step& step : steps) {
    std::erase_if(step.flags, [&](const Flag& flag) {
      return flag.peer == rank && std::ranges::count(workers_at_ends[flag.index], step.worker) == 2;
    });
  }
  std::erase_if(steps, [](const Step& step) { return !moves_data(step) && step.flags.empty(); });
}

}  // namespace

Plan fold(Plan plan, int workers) {
  if (workers < 1) throw InvalidArgument(fmt::format("a plan needs at least 1 worker, not {}", workers));
  if (workers >= plan.workers) return plan;
  plan.workers = workers;
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    for (Step& step : plan.steps[rank]) step.worker %= workers;
    drop_flags_within_a_worker(plan.steps[rank], rank);
  }
  return plan;
}

}  // namespace peerloom::plan
