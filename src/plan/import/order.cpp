#include <algorithm>
#include <deque>
#include <optional>

#include "plan/chunks.hpp"
#include "plan/import/passes.hpp"

namespace peerloom::plan::mscclpp {
namespace {

/// A packet with no writer, or with two, is left for the verifier to report.
void join_packets(Graph& graph) {
  ChunkMap<std::optional<int>> writers(graph.plan.ranks());
  for (int id = 0; id < std::ssize(graph.events); ++id) {
    const Move& move = graph.events[id].move;
    for (const Chunk& first : move.destinations) {
      for (int i = 0; first.buffer == Buffer::packets && i < move.size; ++i) writers[shifted(first, i)] = id;
    }
  }
  for (Event& event : graph.events) {
    for (const Chunk& first : event.move.sources) {
      for (int i = 0; first.buffer == Buffer::packets && i < event.move.size; ++i) {
        const std::optional<int> writer = writers[shifted(first, i)];
        if (!writer || (!event.after.empty() && event.after.back().from == *writer)) continue;
        event.after.push_back({*writer, Strength::packet});
      }
    }
  }
}

/// Runs each block as far as it can go, and takes it up again when what held it has happened.
class Simulation {
 public:
  explicit Simulation(Graph& graph)
      : graph_(graph), held_by_event_(graph.events.size()), held_by_counter_(graph.counters.size()) {
    for (const Block& block : graph.blocks) {
      ready_.push_back(static_cast<int>(next_.size()));
      next_.push_back(block.start + 1);
      graph.order.push_back(block.start);
    }
  }

  bool run() {
    for (; !ready_.empty(); ready_.pop_front()) {
      const int block = ready_.front();
      while (!finished(block) && !hold(block)) perform(block);
    }
    bool ends = true;
    for (int block = 0; block < std::ssize(next_); ++block) {
      ends = ends && finished(block);
      while (!finished(block)) perform(block);
    }
    for (const Block& block : graph_.blocks) graph_.order.push_back(block.end);
    return ends;
  }

 private:
  bool finished(int block) const { return next_[block] == graph_.blocks[block].end; }

  bool hold(int block) {
    const Event& event = graph_.events[next_[block]];
    for (const Edge& edge : event.after) {
      if (next_[graph_.events[edge.from].block] > edge.from) continue;
      held_by_event_[edge.from].push_back(block);
      return true;
    }
    if (event.kind != Event::Kind::wait) return false;
    const Counter& counter = graph_.counters[event.counter];
    if (std::ssize(counter.waits) < std::ssize(counter.signals) + counter.initial) return false;
    held_by_counter_[event.counter].push_back(block);
    return true;
  }

  void wake(std::vector<int>& blocks) {
    ready_.insert(ready_.end(), blocks.begin(), blocks.end());
    blocks.clear();
  }

  void perform(int block) {
    const int id = next_[block]++;
    const Event& event = graph_.events[id];
    graph_.order.push_back(id);
    wake(held_by_event_[id]);
    if (event.kind == Event::Kind::move) return;
    Counter& counter = graph_.counters[event.counter];
    std::vector<int>& side = event.kind == Event::Kind::wait ? counter.waits : counter.signals;
    counter.shared = counter.shared || (!side.empty() && graph_.events[side.front()].block != block);
    side.push_back(id);
    if (event.kind == Event::Kind::signal) wake(held_by_counter_[event.counter]);
  }

  Graph& graph_;
  /// By block.
  std::vector<int> next_;
  std::deque<int> ready_;
  std::vector<std::vector<int>> held_by_event_;
  std::vector<std::vector<int>> held_by_counter_;
};

}  // namespace

bool order_events(Graph& graph) {
  join_packets(graph);
  return Simulation(graph).run();
}

}  // namespace peerloom::plan::mscclpp
