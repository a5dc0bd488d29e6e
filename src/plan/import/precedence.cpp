#include "plan/import/precedence.hpp"

#include <algorithm>

namespace peerloom::plan::mscclpp {
namespace {

constexpr std::size_t most_clock_entries = std::size_t{1} << 25;
constexpr std::size_t most_clock_joins = std::size_t{1} << 31;

/// The waits of one op end together, and nothing asks what each knew unless its counter is shared.
bool continues_op(const Graph& graph, int id) {
  const Event& previous = graph.events[id - 1];
  return previous.kind == Event::Kind::wait && previous.op == graph.events[id].op &&
         !graph.counters[previous.counter].shared;
}

}  // namespace

Precedence::Precedence(const Graph& graph, Strength least)
    : graph_(graph), clocks_(1, std::vector<int>(graph.blocks.size(), -1)), clock_of_(graph.events.size()) {
  const std::size_t blocks = graph.blocks.size();
  std::size_t joins = 0;
  std::vector<bool> has_new_clock(blocks);
  for (const int id : graph.order) {
    const Event& event = graph.events[id];
    if (event.kind == Event::Kind::start) continue;
    clock_of_[id] = clock_of_[id - 1];
    if (!continues_op(graph, id)) has_new_clock[event.block] = false;
    for (const Edge& edge : event.after) {
      if (edge.strength < least || (*this)(edge.from, id)) continue;
      if (clocks_.size() * blocks > most_clock_entries || ++joins * blocks > most_clock_joins) {
        event.origin.refuse("passes the limit on waits for a plan with so many thread blocks");
      }
      if (!has_new_clock[event.block]) {
        has_new_clock[event.block] = true;
        clocks_.push_back(clocks_[clock_of_[id]]);
        clock_of_[id] = static_cast<int>(clocks_.size()) - 1;
      }
      std::vector<int>& clock = clocks_[clock_of_[id]];
      const std::vector<int>& other = clocks_[clock_of_[edge.from]];
      for (std::size_t i = 0; i < blocks; ++i) clock[i] = std::max(clock[i], other[i]);
      clock[graph.events[edge.from].block] = edge.from;
    }
  }
}

}  // namespace peerloom::plan::mscclpp
