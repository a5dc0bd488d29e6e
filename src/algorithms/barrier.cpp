#include "algorithms/barrier.hpp"

#include <algorithm>
#include <array>

#include "plan/chunks.hpp"

namespace peerloom::algorithms {

plan::Plan barrier(int ranks) {
  plan::Plan result{.name = "barrier", .flags = ranks - 1, .steps = {}};
  for (int rank = 0; rank < ranks; ++rank) {
    plan::Step signal{.kind = plan::Step::Kind::signal};
    plan::Step wait{.kind = plan::Step::Kind::wait};
    for (int step = 1; step < ranks; ++step) {
      const int peer = (rank + step) % ranks;
      signal.flags.push_back({peer, plan::position_after(peer, rank, ranks)});
      wait.flags.push_back({peer, plan::position_after(rank, peer, ranks)});
    }
    result.steps.push_back(ranks == 1 ? std::vector<plan::Step>() : std::vector{signal, wait});
  }
  return result;
}

plan::Plan hierarchical_barrier(const std::vector<int>& hosts) {
  using enum plan::Step::Kind;
  const int ranks = static_cast<int>(hosts.size());
  plan::Plan result{
      .name = "barrier", .flags = ranks - 1, .steps = std::vector<std::vector<plan::Step>>(hosts.size())};
  result.hosts = hosts;
  const auto first_of = [&](int rank) { return std::ranges::find(hosts, hosts[rank]) - hosts.begin(); };
  const auto phase = [&](const auto& tells) {
    for (int rank = 0; rank < ranks; ++rank) {
      std::array steps{plan::Step{.kind = signal}, plan::Step{.kind = wait}};
      for (int step = 1; step < ranks; ++step) {
        const int peer = (rank + step) % ranks;
        if (tells(rank, peer)) steps[0].flags.push_back({peer, plan::position_after(peer, rank, ranks)});
        if (tells(peer, rank)) steps[1].flags.push_back({peer, plan::position_after(rank, peer, ranks)});
      }
      for (plan::Step& step : steps) {
        if (!step.flags.empty()) result.steps[rank].push_back(std::move(step));
      }
    }
  };
  phase([&](int from, int to) { return to == first_of(from); });
  phase([&](int from, int to) { return from == first_of(from) && to == first_of(to); });
  phase([&](int from, int to) { return from == first_of(to); });
  return result;
}

}  // namespace peerloom::algorithms
