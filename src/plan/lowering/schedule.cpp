#include "plan/lowering/schedule.hpp"

#include <algorithm>

#include "plan/lowering/lists.hpp"

namespace peerloom::plan {
namespace {

constexpr int none = -1;

/// Two operations that must keep their order.
struct Edge {
  int before;
  int after;
};

struct Accesses {
  int first_writer = none;
  int writer = none;
  /// Since the last write.
  Lists::List readers;
};

/// In order of `after`. Leaves in `chunks` how the program ends.
std::vector<Edge> find_edges(const Dataflow& flow, ChunkMap<Accesses>& chunks, Lists& lists) {
  std::vector<Edge> edges;
  for (int i = 0; i < std::ssize(flow.operations); ++i) {
    const auto follow = [&](int earlier) {
      if (earlier != none && earlier != i) edges.push_back({earlier, i});
    };
    const auto write = [&](Accesses& chunk) {
      // Readers follow the last writer already.
      if (chunk.readers.empty()) follow(chunk.writer);
      lists.for_each(chunk.readers, follow);
      chunk.readers = {};
      chunk.writer = i;
      if (chunk.first_writer == none) chunk.first_writer = i;
    };
    const Step& step = flow.operations[i].step;
    for (const Chunk& source : step.sources) {
      Accesses& chunk = chunks[source];
      follow(chunk.writer);
      lists.append(chunk.readers, i);
    }
    for (const Chunk& destination : step.destinations) {
      write(chunks[destination]);
      if (const auto input = flow.overwritten_input(step, destination)) write(chunks[*input]);
    }
  }
  return edges;
}

void assign_levels(const std::vector<Edge>& edges, Schedule& result) {
  for (const Edge& edge : edges) {
    const Place& before = result.places[edge.before];
    Place& after = result.places[edge.after];
    after.level = std::max(after.level, before.level + (before.lane == after.lane ? 0 : 1));
  }
  for (const Place& place : result.places) result.levels = std::max(result.levels, place.level + 2);
}

void add_closing_dependencies(const Dataflow& flow, Schedule& result) {
  for (std::size_t i = 0; i < flow.operations.size(); ++i) {
    const auto& [rank, step, pin] = flow.operations[i];
    for (const auto* chunks : {&step.sources, &step.destinations}) {
      for (const Chunk& chunk : *chunks) {
        if (chunk.rank == rank || !is_callers(chunk.buffer)) continue;
        result.places[i].local = false;
        result.crossings.push_back(
            {result.places[i], {flow.lane(chunk.rank, step.worker), result.levels - 1}});
      }
    }
  }
}

void add_crossings(const std::vector<Edge>& edges, Schedule& result) {
  // Backwards, so that an operation is known to be a send before those that it needs are looked at.
  for (std::size_t i = edges.size(); i-- > 0;) {
    Place& before = result.places[edges[i].before];
    const Place& after = result.places[edges[i].after];
    if (before.lane != after.lane) {
      before.local = false;
      result.crossings.push_back({before, after});
    } else if (before.level == after.level && !after.local) {
      before.local = false;
    }
  }
}

void add_reuses(const Dataflow& flow, ChunkMap<Accesses>& chunks, const Lists& lists, Schedule& result) {
  for (int i = 0; i < std::ssize(flow.operations); ++i) {
    for (const Chunk& chunk : flow.operations[i].step.destinations) {
      if (chunk.buffer != Buffer::scratch || chunks[chunk].first_writer != i) continue;
      lists.for_each(chunks[chunk].readers, [&](int reader) {
        result.reuses.push_back({result.places[reader], result.places[i]});
      });
    }
  }
}

}  // namespace

Schedule schedule(const Dataflow& flow) {
  Schedule result{.lanes = flow.ranks() * flow.workers};
  for (const Operation& operation : flow.operations) {
    result.places.push_back({.lane = flow.lane(operation.rank, operation.step.worker), .local = true});
  }
  ChunkMap<Accesses> chunks(flow.ranks());
  Lists lists;
  const std::vector<Edge> edges = find_edges(flow, chunks, lists);
  assign_levels(edges, result);
  add_closing_dependencies(flow, result);
  add_crossings(edges, result);
  add_reuses(flow, chunks, lists, result);
  return result;
}

}  // namespace peerloom::plan
