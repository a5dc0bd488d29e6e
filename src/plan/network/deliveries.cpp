#include "plan/network/deliveries.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.hpp"
#include "peerloom/error.hpp"
#include "plan/chunks.hpp"
#include "plan/verifier/run.hpp"

namespace peerloom::plan::network {
namespace {

class Tracker {
 public:
  explicit Tracker(const Plan& plan)
      : plan_(plan), times_(plan), held_(plan.ranks()), lanes_(plan.ranks() * plan.workers) {}

  std::vector<Delivery> run() {
    follow_one_round(plan_, [this](StepId id, std::span<const StepId> awaited) { visit(id, awaited); });
    return std::move(deliveries_);
  }

 private:
  struct Lane {
    /// Its deliveries since its last signal.
    std::vector<std::size_t> unsignalled;
    /// By lane on another host: the time of the latest signal from there that this one has waited for.
    std::map<int, int> heard;
  };

  const Step& step_at(StepId id) const { return plan_.steps[id.rank][id.index]; }
  int lane_of(StepId id) const { return id.rank * plan_.workers + step_at(id).worker; }

  void visit(StepId id, std::span<const StepId> awaited) {
    const Step& step = step_at(id);
    Lane& lane = lanes_[lane_of(id)];
    times_[id] = ++now_;
    if (step.kind == Step::Kind::signal) {
      for (const std::size_t i : std::exchange(lane.unsignalled, {})) deliveries_[i].next_signal = id;
    }
    for (const StepId signal : awaited) {
      if (!are_apart(plan_, id.rank, signal.rank)) continue;
      int& time = lane.heard[lane_of(signal)];
      time = std::max(time, times_[signal]);
    }
    for (const Chunk& chunk : step.sources) read(id, chunk);
    for (const Chunk& chunk : step.destinations) held_[chunk].reset();
    if (!is_put(plan_, id.rank, step)) return;
    held_[step.destinations.front()] = deliveries_.size();
    lane.unsignalled.push_back(deliveries_.size());
    deliveries_.push_back({.put = id});
  }

  void read(StepId id, const Chunk& chunk) {
    const std::optional<std::size_t> held = held_[chunk];
    if (!held) return;
    Delivery& delivery = deliveries_[*held];
    if (id.rank != chunk.rank) {
      delivery.read_by_others = true;
      return;
    }
    delivery.read_by_owner = true;
    if (lanes_[lane_of(id)].heard[lane_of(delivery.put)] < times_[delivery.put]) {
      delivery.unannounced_reads.push_back(id);
    }
  }

  const Plan& plan_;
  int now_ = 0;
  verifier::StepMap<int> times_;
  /// The delivery whose value a chunk holds.
  ChunkMap<std::optional<std::size_t>> held_;
  std::vector<Lane> lanes_;
  std::vector<Delivery> deliveries_;
};

}  // namespace

void follow_one_round(const Plan& plan, const std::function<void(StepId, std::span<const StepId>)>& visit) {
  std::vector<Finding> faults;
  verifier::Findings findings(plan, faults);
  const verifier::Wiring wiring(plan, findings);
  verifier::run(wiring, 1, findings, [&](verifier::Event event) {
    if (wiring.step(event.id).distance == 0) visit(event.id, wiring.awaited(event.id));
  });
  if (faults.empty()) return;
  throw InvalidArgument(fmt::format("plan {} is not sound: {}", quote(plan.name), faults.front().message));
}

std::vector<Delivery> deliveries(const Plan& plan) { return Tracker(plan).run(); }

}  // namespace peerloom::plan::network
