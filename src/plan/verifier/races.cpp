#include "plan/verifier/races.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "plan/limits.hpp"
#include "plan/verifier/placement.hpp"
#include "plan/verifier/run.hpp"

namespace peerloom::plan::verifier {
namespace {

/// Numbers the workers that have steps, so that idle ones take no room in a clock.
class BusyWorkers {
 public:
  explicit BusyWorkers(const Plan& plan)
      : per_rank_(plan.workers), numbers_(plan.ranks() * plan.workers, idle) {
    for_each_step(plan, [&](StepId id, const Step& step) {
      int& number = numbers_[id.rank * per_rank_ + step.worker];
      if (number != idle) return;
      number = count();
      ranks_.push_back(id.rank);
    });
  }

  int count() const { return static_cast<int>(ranks_.size()); }
  int number(int rank, int worker) const { return numbers_[rank * per_rank_ + worker]; }
  int rank_of(int number) const { return ranks_[number]; }

 private:
  static constexpr int idle = -1;

  int per_rank_;
  std::vector<int> numbers_;
  std::vector<int> ranks_;
};

/// For each busy worker, how many of its events are known to be over.
using Clock = std::vector<int>;

void join(std::span<int> clock, std::span<const int> other) {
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
  RaceCheck(const Wiring& wiring, const Placement& placement, int rounds, Findings& findings)
      : wiring_(wiring),
        plan_(wiring.plan()),
        placement_(placement),
        rounds_(rounds),
        findings_(findings),
        workers_(plan_),
        clocks_(workers_.count(), Clock(workers_.count())),
        published_(plan_),
        histories_(plan_.ranks()) {}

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
    if (findings_.full()) return;
    const Step& step = wiring_.step(event.id);
    const int worker = workers_.number(event.id.rank, step.worker);
    Clock& clock = clocks_[worker];
    const int time = ++clock[worker];
    if (step.kind == Step::Kind::signal) {
      std::vector<int>& published = published_[event.id];
      published.reserve(clock.size() * rounds_);
      published.insert(published.end(), clock.begin(), clock.end());
    }
    if (step.kind == Step::Kind::wait && event.round >= step.distance) {
      for (const StepId id : wiring_.awaited(event.id)) {
        join(clock, std::span(published_[id]).subspan((event.round - step.distance) * clock.size()));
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
    if (findings_.full()) return;
    if (earlier.event.round > later.event.round) {
      findings_.add(Kind::race,
                    fmt::format("{} possibly before {}: the rounds share that scratch at depth {}",
                                name(earlier), name(later), plan_.depth),
                    {earlier.event.id, later.event.id});
    } else if (clocks_[later.worker][earlier.worker] < earlier.time) {
      findings_.add(Kind::race,
                    fmt::format("{} and {}, and no signal orders the two{}", name(earlier), name(later),
                                placement_.remark()),
                    {earlier.event.id, later.event.id});
    }
  }

  /// The caller's use before the call needs no check: a step waits for the rank that it visits to enter.
  void check_return() {
    if (visits_.empty()) return;
    std::vector<Clock> at_return(plan_.ranks(), Clock(workers_.count()));
    for (int worker = 0; worker < workers_.count(); ++worker)
      join(at_return[workers_.rank_of(worker)], clocks_[worker]);
    for (const Access& access : visits_) {
      if (findings_.full() || at_return[access.chunk.rank][access.worker] >= access.time) continue;
      findings_.add(Kind::race,
                    fmt::format("{}, but rank {} may have returned to its caller by then", name(access),
                                access.chunk.rank),
                    {access.event.id});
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
  BusyWorkers workers_;
  std::vector<Clock> clocks_;
  /// A signal step's clocks, round after round.
  StepMap<std::vector<int>> published_;
  ChunkMap<History> histories_;
  /// Accesses to a peer's input or output.
  std::vector<Access> visits_;
};

void check_affordable(const Plan& plan, int rounds, Findings& findings) {
  std::int64_t signals = 0;
  std::int64_t flags = 0;
  for_each_step(plan, [&](StepId, const Step& step) {
    if (step.kind != Step::Kind::signal) return;
    ++signals;
    flags += std::ssize(step.flags);
  });
  const int workers = BusyWorkers(plan).count();
  if ((signals * rounds + workers) * workers <= limits::clock_entries &&
      flags * rounds * workers <= limits::clock_joins)
    return;
  findings.add(
      Kind::malformed,
      fmt::format(
          "the plan is too large to verify: {} signal steps with {} flags among {} workers, for {} rounds",
          signals, flags, workers, rounds));
}

}  // namespace

void check_races(const Wiring& wiring, Findings& findings) {
  const Plan& plan = wiring.plan();
  // Any stretch of a long run has all the order that it would have as a run of its own. So one round speaks
  // for every round, and rounds 0 to `depth` speak for every two that use a copy of the scratch in turn.
  const int rounds = plan.scratch_chunks > 0 && plan.packet_chunks == 0 ? plan.depth + 1 : 1;
  check_affordable(plan, rounds, findings);
  for (const Placement& placement : placements_of(plan)) {
    if (findings.empty()) RaceCheck(wiring, placement, 1, findings).check();
  }
  if (findings.empty() && rounds > 1) RaceCheck(wiring, {plan, false}, rounds, findings).check();
}

}  // namespace peerloom::plan::verifier
