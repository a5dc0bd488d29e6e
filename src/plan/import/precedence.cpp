#include "plan/import/precedence.hpp"

#include <algorithm>
#include <iterator>

namespace peerloom::plan::mscclpp {
namespace {

constexpr std::size_t most_clock_entries = std::size_t{1} << 25;
constexpr std::size_t most_clock_joins = std::size_t{1} << 29;

/// The waits of one op end together, and nothing asks what each knew unless its counter is shared.
bool continues_op(const Graph& graph, int id) {
  const Event& previous = graph.events[id - 1];
  return previous.kind == Event::Kind::wait && previous.op == graph.events[id].op &&
         !graph.counters[previous.counter].shared;
}

}  // namespace

Precedence::Precedence(const Graph& graph, Strength least)
    : graph_(graph), clocks_(1), clock_of_(graph.events.size()) {
  block_of_.reserve(graph.events.size());
  for (const Event& event : graph.events) block_of_.push_back(event.block);
  std::size_t entries = 0;
  std::size_t joined = 0;
  std::vector<bool> has_new_clock(graph.blocks.size());
  for (const int id : graph.order) {
    const Event& event = graph.events[id];
    if (event.kind == Event::Kind::start) continue;
    clock_of_[id] = clock_of_[id - 1];
    if (!continues_op(graph, id)) has_new_clock[event.block] = false;
    for (const Edge& edge : event.after) {
      if (edge.strength < least || (*this)(edge.from, id)) continue;
      if (!has_new_clock[event.block]) {
        has_new_clock[event.block] = true;
        clocks_.push_back(clocks_[clock_of_[id]]);
        clock_of_[id] = static_cast<int>(clocks_.size()) - 1;
        entries += clocks_.back().size();
      }
      Clock& clock = clocks_[clock_of_[id]];
      const Clock& news = clocks_[clock_of_[edge.from]];
      entries -= clock.size();
      learn(clock, news, edge.from);
      entries += clock.size();
      joined += clock.size();
      if (entries > most_clock_entries || joined > most_clock_joins) {
        event.origin.refuse("passes the limit on waits for a plan with so many thread blocks");
      }
    }
  }
}

// A block's events are numbered in a row, so those of one block stand together in any sorted list.

bool Precedence::operator()(int first, int second) const {
  const int block = block_of_[first];
  if (block == block_of_[second]) return first <= second;
  const Clock& clock = clocks_[clock_of_[second]];
  const auto known = std::ranges::lower_bound(clock, first);
  return known != clock.end() && *known <= graph_.blocks[block].end;
}

void Precedence::learn(Clock& clock, const Clock& news, int sender) {
  merged_.clear();
  std::ranges::merge(clock, news, std::back_inserter(merged_));
  merged_.insert(std::ranges::upper_bound(merged_, sender), sender);
  const auto same_block = [&](int a, int b) { return block_of_[a] == block_of_[b]; };
  clock.assign(std::unique(merged_.rbegin(), merged_.rend(), same_block).base(), merged_.end());
}

}  // namespace peerloom::plan::mscclpp
