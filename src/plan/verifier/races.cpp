#include "plan/verifier/races.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "plan/verifier/placement.hpp"
#include "plan/verifier/run.hpp"

namespace peerloom::plan::verifier {
namespace {

constexpr std::int64_t most_clock_entries = std::int64_t{1} << 27;

/// For each worker of each rank, how many of its events are known to be over.
using Clock = std::vector<int>;

void join(Clock& clock, const Clock& other) {
  for (std::size_t i = 0; i < clock.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

struct Access {
  Event event;
  Chunk chunk;
  bool writes = false;
  int worker = 0;
  int time = 0;
};

class RaceCheck {
 public:
  RaceCheck(const Wiring& wiring, bool in_place, int rounds, Findings& findings)
      : wiring_(wiring),
        plan_(wiring.plan()),
        placement_{plan_, in_place},
        rounds_(rounds),
        findings_(findings),
        clocks_(plan_.ranks() * plan_.workers, Clock(plan_.ranks() * plan_.workers)),
        histories_(plan_.ranks()) {
    for (const auto& steps : plan_.steps) published_.emplace_back(steps.size());
  }

  void check() {
    run(wiring_, rounds_, findings_, [this](Event event) { visit(event); });
    check_return();
  }

 private:
  struct History {
    std::optional<Access> write;
    /// Since that write.
    std::vector<Access> reads;
  };

  void visit(Event event) {
    const Step& step = wiring_.step(event.id);
    const int worker = event.id.rank * plan_.workers + step.worker;
    Clock& clock = clocks_[worker];
    const int time = ++clock[worker];
    if (step.kind == Step::Kind::signal) published_[event.id.rank][event.id.index].push_back(clock);
    if (step.kind == Step::Kind::wait && event.round >= step.distance) {
      for (const StepId id : wiring_.awaited(event.id)) {
        join(clock, published_[id.rank][id.index][event.round - step.distance]);
      }
    }
    if (event.round % plan_.depth != 0) return;
    for (const Chunk& chunk : step.sources) touch({event, chunk, false, worker, time});
    for (const Chunk& chunk : step.destinations) {
      if (placement_.writes(step, chunk)) touch({event, chunk, true, worker, time});
    }
  }

  void touch(const Access& access) {
    // A packet orders its own write and reads. Rounds have their own pieces of the input and output.
    if (access.chunk.buffer == Buffer::packets) return;
    if (is_callers(access.chunk.buffer)) {
      if (rounds_ > 1) return;
      if (access.chunk.rank != access.event.id.rank) visits_.push_back(access);
    }
    History& history = histories_[placement_.memory_of(access.chunk)];
    if (history.write) check_order(*history.write, access);
    if (!access.writes) return history.reads.push_back(access);
    for (const Access& read : history.reads) check_order(read, access);
    history.reads.clear();
    history.write = access;
  }

  void check_order(const Access& earlier, const Access& later) {
    if (earlier.event.round > later.event.round) {
      findings_.add(Kind::race,
                    fmt::format("{} possibly before {}: the rounds share that scratch at depth {}",
                                name(earlier), name(later), plan_.depth));
    } else if (clocks_[later.worker][earlier.worker] < earlier.time) {
      findings_.add(Kind::race, fmt::format("{} and {}, and no signal orders the two{}", name(earlier),
                                            name(later), placement_.remark()));
    }
  }

  /// The caller's use before the call needs no check: a step waits for the rank that it visits to enter.
  void check_return() {
    for (const Access& access : visits_) {
      const auto workers = std::span(clocks_).subspan(access.chunk.rank * plan_.workers, plan_.workers);
      if (std::ranges::any_of(workers,
                              [&](const Clock& clock) { return clock[access.worker] >= access.time; })) {
        continue;
      }
      findings_.add(Kind::race, fmt::format("{}, but rank {} may have returned to its caller by then",
                                            name(access), access.chunk.rank));
    }
  }

  std::string name(const Access& access) const {
    return fmt::format("{} {} {}{}", findings_.name(access.event.id), access.writes ? "writes" : "reads",
                       describe(access.chunk),
                       rounds_ > 1 ? fmt::format(" in round {}", access.event.round) : "");
  }

  const Wiring& wiring_;
  const Plan& plan_;
  Placement placement_;
  int rounds_;
  Findings& findings_;
  std::vector<Clock> clocks_;
  /// By rank, signal step and round.
  std::vector<std::vector<std::vector<Clock>>> published_;
  ChunkMap<History> histories_;
  /// Accesses to a peer's input or output.
  std::vector<Access> visits_;
};

}  // namespace

void check_races(const Wiring& wiring, Findings& findings) {
  const Plan& plan = wiring.plan();
  // Any stretch of a long run has all the order that it would have as a run of its own. So one round speaks
  // for every round, and rounds 0 to `depth` speak for every two that use a copy of the scratch in turn.
  const int rounds = plan.scratch_chunks > 0 && plan.packet_chunks == 0 ? plan.depth + 1 : 1;

  std::int64_t signals = 0;
  for_each_step(plan, [&](StepId, const Step& step) { signals += step.kind == Step::Kind::signal ? 1 : 0; });
  if (signals * rounds * plan.ranks() * plan.workers > most_clock_entries) {
    return findings.add(
        Kind::malformed,
        fmt::format("the plan is too large to verify: {} signal steps among {} workers, for {} rounds",
                    signals, plan.ranks() * plan.workers, rounds));
  }
  for (const bool in_place : {false, true}) {
    if (findings.empty()) RaceCheck(wiring, in_place, 1, findings).check();
  }
  if (findings.empty() && rounds > 1) RaceCheck(wiring, false, rounds, findings).check();
}

}  // namespace peerloom::plan::verifier
