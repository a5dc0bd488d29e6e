#include "algorithms/network_costs.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "plan/network/deliveries.hpp"

namespace peerloom::plan::network {
namespace {

void count_messages(const Plan& plan, int rank, int worker, Costs& costs) {
  /// By peer, in the run that has just ended.
  std::map<int, int> puts;
  const auto end_run = [&] {
    for (const auto& [peer, count] : puts) costs.lone_puts += count;
    puts.clear();
  };
  int stage = 0;
  for (const Step& step : plan.steps[rank]) {
    if (step.worker != worker) continue;
    if (step.stage != stage) end_run();
    stage = step.stage;
    if (is_put(plan, rank, step)) {
      ++puts[step.destinations.front().rank];
      continue;
    }
    if (moves_data(step) && are_apart(plan, rank, step.sources.front().rank)) ++costs.gets;
    std::set<int> peers;
    for (const Flag& flag : step.flags) {
      if (step.kind == Step::Kind::signal && are_apart(plan, rank, flag.peer)) peers.insert(flag.peer);
    }
    for (const int peer : peers) ++(puts.erase(peer) > 0 ? costs.signals_with_data : costs.bare_signals);
    end_run();
  }
  end_run();
}

int longest_chain_of_hops(const Plan& plan) {
  std::vector<int> by_worker(plan.ranks() * plan.workers);
  verifier::StepMap<int> by_step(plan);
  follow_one_round(plan, [&](StepId id, std::span<const StepId> awaited) {
    int& hops = by_worker[id.rank * plan.workers + plan.steps[id.rank][id.index].worker];
    for (const StepId sender : awaited) {
      hops = std::max(hops, by_step[sender] + (are_apart(plan, id.rank, sender.rank) ? 1 : 0));
    }
    by_step[id] = hops;
  });
  return std::ranges::max(by_worker);
}

}  // namespace

Costs costs_of(const Plan& plan) {
  Costs costs{.hops = longest_chain_of_hops(plan)};
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    const std::int64_t before = costs.messages();
    for (int worker = 0; worker < plan.workers; ++worker) count_messages(plan, rank, worker, costs);
    costs.most_from_a_rank = std::max(costs.most_from_a_rank, static_cast<int>(costs.messages() - before));
  }
  for (const Delivery& delivery : deliveries(plan)) costs.acknowledged_puts += delivery.is_posted() ? 0 : 1;
  return costs;
}

}  // namespace peerloom::plan::network
