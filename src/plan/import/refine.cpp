#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "plan/collective.hpp"
#include "plan/import/passes.hpp"
#include "plan/limits.hpp"

namespace peerloom::plan::mscclpp {
namespace {

/// Into how many parts each chunk must be cut.
int find_parts(const Graph& graph) {
  std::int64_t longest = std::max({1, graph.input_chunks, graph.output_chunks});
  std::int64_t parts = 1;
  for (const Event& event : graph.events) {
    const Move& move = event.move;
    for (const auto* chunks : {&move.sources, &move.destinations}) {
      for (const Chunk& chunk : *chunks) longest = std::max<std::int64_t>(longest, chunk.index + move.size);
    }
    parts = std::lcm(parts, move.shares / std::gcd(move.shares, move.size));
    if (parts * longest * graph.plan.ranks() <= limits::chunks) continue;
    event.origin.refuse(fmt::format("has chunks cut into {} parts, which passes the limit of {} chunks",
                                    parts, limits::chunks));
  }
  return static_cast<int>(parts);
}

void refine_moves(Graph& graph, int parts) {
  std::int64_t operands = 0;
  for (Event& event : graph.events) {
    Move& move = event.move;
    move.size = move.size * parts / move.shares;
    for (auto* chunks : {&move.sources, &move.destinations}) {
      for (Chunk& chunk : *chunks) chunk.index = chunk.index * parts + move.share * move.size;
      operands += std::ssize(*chunks) * move.size;
    }
    if (operands > most_operands) {
      event.origin.refuse(fmt::format("passes the limit of {} chunks named by all ops", most_operands));
    }
  }
}

/// Sets the split, given how many blocks the collective's buffers have.
void cut_blocks(Graph& graph, int parts, int input_blocks, int output_blocks) {
  const int split = graph.input_chunks / input_blocks;
  for (const json::Value& gpu : graph.root["gpus"].list()) {
    const int inputs = gpu["input_chunks"].integer();
    const int outputs = gpu["output_chunks"].integer();
    if (split > 0 && inputs == split * input_blocks && outputs == split * output_blocks) continue;
    gpu.refuse(
        fmt::format("has {} input and {} output chunks, but {} needs the same on all ranks, as {} to {}",
                    inputs, outputs, quote(graph.root["collective"].string()), input_blocks, output_blocks));
  }
  graph.plan.split = split * parts;
}

void set_collective(Graph& graph, int parts) {
  Plan& plan = graph.plan;
  const int ranks = plan.ranks();
  const std::string_view name = graph.root["collective"].string();
  plan.modes = graph.root["inplace"].boolean() ? Modes::in_place : Modes::out_of_place;
  using enum Collective;
  for (const Collective known : {all_reduce, all_gather, reduce_scatter, all_to_all}) {
    if (!same_name(name, name_of(known))) continue;
    plan.collective = known;
    return cut_blocks(graph, parts, input_blocks(known, ranks), output_blocks(known, ranks));
  }
  // With no stated result any chunk may go anywhere, so each is a block and all are equally long.
  plan.custom = {std::string(name), std::max(graph.input_chunks, 1), std::max(graph.output_chunks, 1)};
  plan.split = parts;
  if (plan.modes == Modes::in_place) overlay_from_start(plan);
}

}  // namespace

void refine_chunks(Graph& graph) {
  const int parts = find_parts(graph);
  refine_moves(graph, parts);
  set_collective(graph, parts);
  for (Event& event : graph.events) {
    if (event.move.size == 0) event.move = {};
    // A switch stores to the sender too, and a fused op may name a destination twice.
    std::vector<Chunk> seen;
    if (!event.move.reduces && !event.move.sources.empty())
      seen.push_back(storage_of(graph.plan, event.move.sources[0]));
    std::erase_if(event.move.destinations, [&](const Chunk& chunk) {
      const bool repeated = std::ranges::find(seen, storage_of(graph.plan, chunk)) != seen.end();
      seen.push_back(storage_of(graph.plan, chunk));
      return repeated;
    });
    if (event.move.destinations.empty()) event.move = {};
  }
}

}  // namespace peerloom::plan::mscclpp
