#include "plan/verifier/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <optional>

namespace peerloom::plan::verifier {
namespace {

constexpr std::int64_t most_events = std::int64_t{1} << 28;

int last_stage(const Plan& plan) {
  int last = 0;
  for_each_step(plan, [&](StepId, const Step& step) { last = std::max(last, step.stage); });
  return last;
}

class Run {
 public:
  Run(const Wiring& wiring, int rounds)
      : wiring_(wiring),
        plan_(wiring.plan()),
        rounds_(rounds),
        iterations_(rounds + last_stage(plan_)),
        cursors_(plan_.ranks()) {
    for (const auto& steps : plan_.steps) rounds_done_.emplace_back(steps.size());
  }

  std::int64_t length() const {
    std::int64_t size = 0;
    for_each_step(plan_, [&](StepId id, const Step&) { size += 1 + std::ssize(wiring_.awaited(id)); });
    return size * iterations_;
  }

  /// Runs the rank until it ends or must wait. Returns whether it ran anything.
  bool advance(int rank, const std::function<void(Event)>& visit) {
    bool moved = false;
    for (Cursor& at = cursors_[rank]; !finished(rank);) {
      if (const Event event = next(rank); event.round >= 0 && event.round < rounds_) {
        if (blocker(event)) break;
        visit(event);
        ++rounds_done_[rank][at.index];
        moved = true;
      }
      if (++at.index == std::ssize(plan_.steps[rank])) at = {.iteration = at.iteration + 1};
    }
    return moved;
  }

  bool finished(int rank) const {
    return plan_.steps[rank].empty() || cursors_[rank].iteration == iterations_;
  }

  /// The cycle of waits that a stuck rank leads into.
  std::string explain(int rank, const Findings& findings) const {
    const auto awaited_by = [&](int stuck) { return *blocker(next(stuck)); };
    const auto name = [&](Event event) {
      return findings.name(event.id) + (rounds_ > 1 ? fmt::format(" of round {}", event.round) : "");
    };
    for (int hops = 0; hops < plan_.ranks(); ++hops) rank = awaited_by(rank).id.rank;

    std::string message = name(next(rank));
    int at = rank;
    do {
      const Event awaited = awaited_by(at);
      const bool first = at == rank;
      at = awaited.id.rank;
      message += fmt::format("{} waits for {}, which is held up by {}", first ? "" : ", which", name(awaited),
                             name(next(at)));
    } while (at != rank);
    return message + (plan_.workers > 1 ? ", when each rank runs its steps as one worker" : "");
  }

 private:
  struct Cursor {
    int iteration = 0;
    int index = 0;
  };

  Event next(int rank) const {
    const StepId id{rank, cursors_[rank].index};
    return {id, cursors_[rank].iteration - wiring_.step(id).stage};
  }

  std::optional<Event> blocker(Event event) const {
    const int round = event.round - wiring_.step(event.id).distance;
    for (const StepId id : wiring_.awaited(event.id)) {
      if (rounds_done_[id.rank][id.index] <= round) return Event{id, round};
    }
    return std::nullopt;
  }

  const Wiring& wiring_;
  const Plan& plan_;
  int rounds_;
  int iterations_;
  std::vector<Cursor> cursors_;
  std::vector<std::vector<int>> rounds_done_;
};

/// A shortest cycle of waits passes through each rank once, and so spans no more iterations than the ranks
/// together wait ahead of their signals. Any run with that many full iterations holds a shifted copy of it.
int rounds_to_meet_any_cycle(const Wiring& wiring) {
  const Plan& plan = wiring.plan();
  if (plan.packet_chunks > 0) return 1;
  std::vector<int> leads(plan.ranks());
  for_each_step(plan, [&](StepId id, const Step& wait) {
    for (const StepId signal : wiring.awaited(id)) {
      leads[id.rank] = std::max(leads[id.rank], wiring.step(signal).stage - wait.stage - wait.distance);
    }
  });
  int rounds = last_stage(plan) + 1;
  for (const int lead : leads) rounds += lead;
  return rounds;
}

}  // namespace

void run(const Wiring& wiring, int rounds, Findings& findings, const std::function<void(Event)>& visit) {
  Run state(wiring, rounds);
  if (state.length() > most_events) {
    return findings.add(Kind::malformed, fmt::format("the plan is too large to verify: {} rounds of it take "
                                                     "more than {} steps and waits",
                                                     rounds, most_events));
  }
  const int ranks = wiring.plan().ranks();
  for (bool moved = true; moved;) {
    moved = false;
    for (int rank = 0; rank < ranks; ++rank) moved |= state.advance(rank, visit);
  }
  for (int rank = 0; rank < ranks; ++rank) {
    if (!state.finished(rank)) return findings.add(Kind::deadlock, state.explain(rank, findings));
  }
}

void check_deadlock(const Wiring& wiring, Findings& findings) {
  run(wiring, rounds_to_meet_any_cycle(wiring), findings, [](Event) {});
}

}  // namespace peerloom::plan::verifier
