#include "plan/order.hpp"

#include <algorithm>
#include <optional>
#include <span>

#include "base/arithmetic.hpp"
#include "plan/collective.hpp"
#include "plan/sequence.hpp"
#include "plan/verifier/placement.hpp"

namespace peerloom::plan {
namespace {

/// For each rank, a hash of the expression in each output chunk. A sound plan combines the right chunks, so
/// an input stands for its rank alone.
Order follow(const verifier::Placement& placement, std::span<const Location> moves) {
  const Plan& plan = placement.plan;
  ChunkMap<std::optional<std::uint64_t>> written(plan.ranks());
  const auto held_by = [&](const Chunk& chunk) {
    const Chunk memory = placement.memory_of(chunk);
    return written[memory].value_or(static_cast<std::uint64_t>(memory.rank));
  };
  for (const Location& move : moves) {
    const Step& step = plan.steps[move.rank][move.step];
    std::uint64_t value = held_by(step.sources.front());
    if (step.kind == Step::Kind::reduce) {
      value = 0;
      for (const Chunk& source : step.sources) value = scramble(scramble(value + 1) + held_by(source));
    }
    for (const Chunk& destination : step.destinations) written[placement.memory_of(destination)] = value;
  }
  Order order(plan.steps.size());
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    if (!has_buffer(plan, rank, Buffer::output)) continue;
    std::vector<std::uint64_t>& row = order[rank];
    for (int index = 0; index < output_chunks(plan); ++index)
      row.push_back(held_by({.rank = rank, .buffer = Buffer::output, .index = index}));
    // Where all chunks are alike, it does not matter how a block is split.
    if (std::ranges::count(row, row.front()) == std::ssize(row)) row.resize(1);
  }
  return order;
}

}  // namespace

Order order_of(const Plan& plan) {
  const std::vector<Location> moves = moves_in_sequence(plan);
  const std::vector<verifier::Placement> placements = verifier::placements_of(plan);
  Order order = follow(placements.front(), moves);
  if (const Order other = follow(placements.back(), moves); other != order)
    order.insert(order.end(), other.begin(), other.end());
  return order;
}

}  // namespace peerloom::plan
