#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "plan/chunks.hpp"
#include "plan/collective.hpp"
#include "plan/network/deliveries.hpp"
#include "plan/network/passes.hpp"

// No other worker can tell when a put happens between two signals of its worker. So it may pass any step of
// its round that is no signal, does not write its source, and does not touch its destination.
namespace peerloom::plan::network {
namespace {

/// What the steps that a put would pass have touched.
class Passed {
 public:
  explicit Passed(const Plan& plan) : plan_(plan) {}

  void add(const Step& step) {
    read_.insert(step.sources.begin(), step.sources.end());
    for (const Chunk& chunk : step.destinations) {
      written_.insert(chunk);
      const Chunk storage = storage_of(plan_, chunk);
      if (step.kind == Step::Kind::reduce || storage != storage_of(plan_, step.sources.front())) {
        written_.insert(storage);
      }
    }
  }

  bool blocks(const Step& put) const {
    const Chunk from = put.sources.front();
    const Chunk to = put.destinations.front();
    return written_.contains(from) || written_.contains(storage_of(plan_, from)) || written_.contains(to) ||
           read_.contains(to);
  }

 private:
  const Plan& plan_;
  std::set<Chunk> read_;
  /// With the inputs that a call in place overwrites.
  std::set<Chunk> written_;
};

/// Takes from `steps` the puts that can stand directly before `signal`, which comes next.
std::vector<Step> take_puts(const Plan& plan, int rank, std::vector<Step>& steps, const Step& signal) {
  std::set<int> peers;
  for (const Flag& flag : signal.flags) {
    if (are_apart(plan, rank, flag.peer)) peers.insert(flag.peer);
  }
  std::vector<Step> puts;
  std::vector<Step> staying;
  Passed passed(plan);
  for (; !peers.empty() && !steps.empty(); steps.pop_back()) {
    Step& step = steps.back();
    const bool same_worker = step.worker == signal.worker;
    if (same_worker && (step.kind == Step::Kind::signal || step.stage != signal.stage)) break;
    const bool moves = same_worker && is_put(plan, rank, step) &&
                       peers.contains(step.destinations.front().rank) && !passed.blocks(step);
    if (same_worker && !moves) passed.add(step);
    (moves ? puts : staying).push_back(std::move(step));
  }
  std::ranges::move(staying.rbegin(), staying.rend(), std::back_inserter(steps));
  std::ranges::reverse(puts);
  return puts;
}

}  // namespace

void batch_puts(Plan& plan) {
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    std::vector<Step>& steps = plan.steps[rank];
    for (Step& step : std::exchange(steps, {})) {
      if (step.kind == Step::Kind::signal) {
        std::vector<Step> puts = take_puts(plan, rank, steps, step);
        std::ranges::stable_sort(puts, {}, [&](const Step& put) {
          return position_after(rank, put.destinations.front().rank, plan.ranks());
        });
        std::ranges::move(puts, std::back_inserter(steps));
      }
      steps.push_back(std::move(step));
    }
  }
}

}  // namespace peerloom::plan::network
