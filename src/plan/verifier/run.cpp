#include "plan/verifier/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

#include "plan/limits.hpp"

namespace peerloom::plan::verifier {
namespace {

constexpr int nobody = -1;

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
        cursors_(plan_.ranks()),
        progress_(plan_) {}

  std::int64_t length() const {
    std::int64_t size = 0;
    for_each_step(plan_, [&](StepId id, const Step&) { size += 1 + std::ssize(wiring_.awaited(id)); });
    return size * iterations_;
  }

  /// Runs until every rank has ended or is stuck.
  void follow(const std::function<void(Event)>& visit) {
    for (int rank = 0; rank < plan_.ranks(); ++rank) ready_.push_back(rank);
    for (; !ready_.empty(); ready_.pop_front()) advance(ready_.front(), visit);
  }

  bool finished(int rank) const {
    return plan_.steps[rank].empty() || cursors_[rank].iteration == iterations_;
  }

  /// Reports the cycle of waits that a stuck rank leads into.
  void explain(int rank, Findings& findings) {
    constexpr std::size_t most_named = 17;
    const auto name = [&](Event event) {
      return findings.name(event.id) + (rounds_ > 1 ? fmt::format(" of round {}", event.round) : "");
    };
    for (int hops = 0; hops < plan_.ranks(); ++hops) rank = blocker(rank)->id.rank;

    std::string message = name(next(rank));
    std::vector<StepId> cycle{next(rank).id};
    int at = rank;
    do {
      const Event awaited = *blocker(at);
      at = awaited.id.rank;
      if (cycle.size() < most_named) {
        message += fmt::format("{} waits for {}, which is held up by {}", cycle.size() == 1 ? "" : ", which",
                               name(awaited), name(next(at)));
      }
      cycle.insert(cycle.end(), {awaited.id, next(at).id});
    } while (at != rank);
    if (cycle.size() > most_named) message += fmt::format(", and so on round {} ranks", cycle.size() / 2);
    if (plan_.workers > 1) message += ", when each rank runs its steps as one worker";
    cycle.pop_back();
    findings.add(Kind::deadlock, message, cycle);
  }

 private:
  struct Cursor {
    int iteration = 0;
    int index = 0;
    /// How many of the steps that it awaits have run.
    std::size_t arrived = 0;
    /// The next rank that sleeps on the same step.
    int next_sleeper = nobody;
  };

  /// A stuck rank sleeps on the step that it awaits, so a run takes time in proportion to its length.
  struct Progress {
    int rounds_done = 0;
    int first_sleeper = nobody;
  };

  void advance(int rank, const std::function<void(Event)>& visit) {
    for (Cursor& at = cursors_[rank]; !finished(rank);) {
      if (const Event event = next(rank); event.round >= 0 && event.round < rounds_) {
        if (const auto awaited = blocker(rank)) {
          at.next_sleeper = std::exchange(progress_[awaited->id].first_sleeper, rank);
          return;
        }
        visit(event);
        complete(progress_[event.id]);
      }
      at.arrived = 0;
      if (++at.index == std::ssize(plan_.steps[rank])) at = {.iteration = at.iteration + 1};
    }
  }

  void complete(Progress& step) {
    ++step.rounds_done;
    for (int& rank = step.first_sleeper; rank != nobody; rank = cursors_[rank].next_sleeper)
      ready_.push_back(rank);
  }

  Event next(int rank) const {
    const StepId id{rank, cursors_[rank].index};
    return {id, cursors_[rank].iteration - wiring_.step(id).stage};
  }

  std::optional<Event> blocker(int rank) {
    const Event event = next(rank);
    const int round = event.round - wiring_.step(event.id).distance;
    const auto awaited = wiring_.awaited(event.id);
    for (std::size_t& i = cursors_[rank].arrived; i < awaited.size(); ++i) {
      if (progress_[awaited[i]].rounds_done <= round) return Event{awaited[i], round};
    }
    return std::nullopt;
  }

  const Wiring& wiring_;
  const Plan& plan_;
  int rounds_;
  int iterations_;
  std::vector<Cursor> cursors_;
  StepMap<Progress> progress_;
  std::deque<int> ready_;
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
  if (state.length() > limits::events) {
    return findings.add(Kind::malformed, fmt::format("the plan is too large to verify: {} rounds of it take "
                                                     "more than {} steps and waits",
                                                     rounds, limits::events));
  }
  state.follow(visit);
  for (int rank = 0; rank < wiring.plan().ranks(); ++rank) {
    if (!state.finished(rank)) return state.explain(rank, findings);
  }
}

void check_deadlock(const Wiring& wiring, Findings& findings) {
  run(wiring, rounds_to_meet_any_cycle(wiring), findings, [](Event) {});
}

}  // namespace peerloom::plan::verifier
