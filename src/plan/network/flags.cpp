// The two passes that add flags.

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "plan/chunks.hpp"
#include "plan/network/deliveries.hpp"
#include "plan/network/passes.hpp"

namespace peerloom::plan::network {
namespace {

using verifier::StepMap;

class NewFlags {
 public:
  explicit NewFlags(Plan& plan) : plan_(plan) {}

  /// Has a signal directly after `sender`, or in it, be awaited before `reader`. A worker waits only for
  /// its first such reader.
  void connect(StepId sender, StepId reader) {
    const Step& step = plan_.steps[reader.rank][reader.index];
    const std::pair place(step.stage, reader.index);
    auto& first =
        links_.try_emplace({reader.rank, step.worker, sender.rank, sender.index}, place).first->second;
    first = std::min(first, place);
  }

  void insert() {
    if (links_.empty()) return;
    StepMap<Around> around(plan_);
    std::vector<int> used = flags_in_use();
    for (const auto& [ends, place] : links_) {
      const auto [reader, worker, sender, index] = ends;
      around[{sender, index}].signal.push_back({reader, used[reader]});
      around[{reader, place.second}].wait.push_back({sender, used[reader]++});
    }
    plan_.flags = std::ranges::max(used);
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      int index = 0;
      for (Step& step : std::exchange(plan_.steps[rank], {})) {
        append(std::move(step), std::move(around[{rank, index++}]), plan_.steps[rank]);
      }
    }
  }

 private:
  struct Around {
    std::vector<Flag> wait;
    std::vector<Flag> signal;
  };

  std::vector<int> flags_in_use() const {
    std::vector<int> used(plan_.ranks());
    verifier::for_each_step(plan_, [&](StepId id, const Step& step) {
      if (step.kind != Step::Kind::wait) return;
      for (const Flag& flag : step.flags) used[id.rank] = std::max(used[id.rank], flag.index + 1);
    });
    return used;
  }

  static void append(Step step, Around around, std::vector<Step>& steps) {
    const int worker = step.worker;
    const int stage = step.stage;
    if (!around.wait.empty()) {
      steps.push_back({.kind = Step::Kind::wait, .worker = worker, .stage = stage, .flags = around.wait});
    }
    steps.push_back(std::move(step));
    if (around.signal.empty()) return;
    if (moves_data(steps.back()))
      steps.push_back({.kind = Step::Kind::signal, .worker = worker, .stage = stage});
    steps.back().flags.insert(steps.back().flags.end(), around.signal.begin(), around.signal.end());
  }

  Plan& plan_;
  /// From the reader's rank and worker and the sender's rank and step, to the first reader's stage and step.
  std::map<std::tuple<int, int, int, int>, std::pair<int, int>> links_;
};

/// A worker's far packets share one signal step as long as no more network hops lead to them. That signal
/// comes later than the first packet did, but holds nobody up for good: the steps that it now follows have as
/// few hops behind them as that packet's writer, so none of them depends on a reader of it.
void flag_far_packets(Plan& plan) {
  using Batch = std::tuple<int, int, int, int>;
  StepMap<int> hops(plan);
  std::vector<int> hops_of_rank(plan.ranks());
  std::map<Batch, StepId> last_writers;
  std::vector<std::pair<Batch, StepId>> reads;
  const auto batch_of = [&](StepId id) {
    const Step& step = plan.steps[id.rank][id.index];
    return Batch(id.rank, step.worker, step.stage, hops[id]);
  };
  follow_one_round(plan, [&](StepId id, std::span<const StepId> awaited) {
    const Step& step = plan.steps[id.rank][id.index];
    for (const StepId sender : awaited) {
      const bool far = are_apart(plan, id.rank, sender.rank);
      hops_of_rank[id.rank] = std::max(hops_of_rank[id.rank], hops[sender] + (far ? 1 : 0));
      if (far && moves_data(step)) reads.emplace_back(batch_of(sender), id);
    }
    hops[id] = hops_of_rank[id.rank];
    for (const Chunk& chunk : step.destinations) {
      if (chunk.buffer == Buffer::packets && are_apart(plan, id.rank, chunk.rank))
        last_writers[batch_of(id)] = id;
    }
  });
  NewFlags flags(plan);
  for (const auto& [batch, reader] : reads) flags.connect(last_writers.at(batch), reader);
  flags.insert();
}

/// Gives the packet chunks that remain consecutive numbers.
ChunkMap<Chunk> new_names_of_packets(Plan& plan) {
  std::map<Chunk, bool> is_far;
  std::vector<int> scratch(plan.ranks());
  verifier::for_each_step(plan, [&](StepId id, const Step& step) {
    for (const auto* chunks : {&step.sources, &step.destinations}) {
      for (const Chunk& chunk : *chunks) {
        if (chunk.buffer == Buffer::packets) is_far[chunk] |= are_apart(plan, id.rank, chunk.rank);
        if (chunk.buffer == Buffer::scratch)
          scratch[chunk.rank] = std::max(scratch[chunk.rank], chunk.index + 1);
      }
    }
  });
  ChunkMap<Chunk> names(plan.ranks());
  std::vector<int> packets(plan.ranks());
  for (const auto& [chunk, far] : is_far) {
    names[chunk] = far ? Chunk{chunk.rank, Buffer::scratch, scratch[chunk.rank]++}
                       : Chunk{chunk.rank, Buffer::packets, packets[chunk.rank]++};
  }
  plan.scratch_chunks = std::ranges::max(scratch);
  // Nothing orders the reuse of the scratch, so the plan must go on running one round a call.
  plan.packet_chunks = std::max(std::ranges::max(packets), 1);
  return names;
}

}  // namespace

void replace_far_packets(Plan& plan) {
  if (plan.packet_chunks == 0) return;
  flag_far_packets(plan);
  ChunkMap<Chunk> names = new_names_of_packets(plan);
  for (auto& steps : plan.steps) {
    for (Step& step : steps) {
      for (auto* chunks : {&step.sources, &step.destinations}) {
        for (Chunk& chunk : *chunks) {
          if (chunk.buffer == Buffer::packets) chunk = names[chunk];
        }
      }
    }
  }
}

// With no race, the signal that follows a put comes before every read of it already. So the new wait cannot
// deadlock.
void announce_puts(Plan& plan) {
  NewFlags flags(plan);
  for (const Delivery& delivery : deliveries(plan)) {
    if (delivery.read_by_others || !delivery.next_signal) continue;
    for (const StepId read : delivery.unannounced_reads) flags.connect(*delivery.next_signal, read);
  }
  flags.insert();
}

}  // namespace peerloom::plan::network
