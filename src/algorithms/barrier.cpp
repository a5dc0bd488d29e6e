#include "algorithms/barrier.hpp"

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

}  // namespace peerloom::algorithms
