#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "plan/import/passes.hpp"
#include "plan/import/precedence.hpp"

namespace peerloom::plan::mscclpp {
namespace {

/// Each pass only adds order that every run has, so to stop early is safe.
constexpr int most_passes = 32;
constexpr std::size_t most_shared_uses = 128;

void connect(Graph& graph, int signal, int wait) {
  const bool relaxed = graph.events[signal].relaxed || graph.events[wait].relaxed;
  graph.events[wait].after.push_back({signal, relaxed ? Strength::relaxed : Strength::full});
  graph.links.push_back({signal, wait});
}

/// Pipelines run as many rounds as the message needs, so each pace must balance on its own.
void check_balance(Graph& graph, const Counter& counter) {
  std::map<double, int> surplus;
  for (const int id : counter.signals) ++surplus[graph.events[id].pace];
  for (const int id : counter.waits) --surplus[graph.events[id].pace];
  if (std::ranges::all_of(surplus, [](const auto& entry) { return entry.second == 0; })) return;
  const int last = (counter.signals.size() > counter.waits.size() ? counter.signals : counter.waits).back();
  const std::string fault =
      counter.signals.size() == counter.waits.size()
          ? "whose signals and waits are not in pipelines with the same number of rounds"
          : fmt::format("which has {} signals and {} waits in a call", counter.signals.size(),
                        counter.waits.size());
  graph.report(Finding::Kind::unbalanced,
               fmt::format("{} uses {}, {}", graph.name(last), counter.name, fault), {last});
}

void pair_in_turn(Graph& graph, const Counter& counter) {
  for (int turn = counter.initial; turn < std::ssize(counter.waits); ++turn) {
    if (turn - counter.initial < std::ssize(counter.signals)) {
      connect(graph, counter.signals[turn - counter.initial], counter.waits[turn]);
    } else {
      graph.links.push_back({-1, counter.waits[turn]});
    }
  }
}

/// A wait that follows n others needs n + 1 signals. It is sure to follow a signal only if too few could
/// arrive without that one. Returns whether that gave it a new signal.
bool pair_if_sure(Graph& graph, const Counter& counter, int wait, const Precedence& precedes) {
  const auto needed = std::ranges::count_if(counter.waits, [&](int other) { return precedes(other, wait); });
  bool paired = false;
  for (const int signal : counter.signals) {
    const std::vector<Edge>& edges = graph.events[wait].after;
    if (std::ranges::find(edges, signal, &Edge::from) != edges.end()) continue;
    const auto without = std::ranges::count_if(
        counter.signals, [&](int other) { return !precedes(signal, other) && !precedes(wait, other); });
    if (counter.initial + without >= needed) continue;
    connect(graph, signal, wait);
    paired = true;
  }
  return paired;
}

}  // namespace

void pair_counters(Graph& graph, bool ends) {
  std::vector<const Counter*> shared;
  for (const Counter& counter : graph.counters) {
    check_balance(graph, counter);
    if (!counter.shared || !ends) {
      pair_in_turn(graph, counter);
    } else if (std::max(counter.signals.size(), counter.waits.size()) <= most_shared_uses) {
      shared.push_back(&counter);
    } else {
      graph.root.refuse(fmt::format("has blocks that share {} for more than the limit of {} signals",
                                    counter.name, most_shared_uses));
    }
  }
  bool paired = !shared.empty();
  for (int pass = 0; paired && pass < most_passes; ++pass) {
    const Precedence precedes(graph, Strength::packet);
    paired = false;
    for (const Counter* counter : shared) {
      for (const int wait : counter->waits) paired |= pair_if_sure(graph, *counter, wait, precedes);
    }
  }
}

}  // namespace peerloom::plan::mscclpp
