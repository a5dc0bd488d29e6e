#include "plan/origins.hpp"

#include <fmt/core.h>

#include <optional>
#include <span>

#include "base/text.hpp"
#include "peerloom/error.hpp"
#include "plan/sequence.hpp"
#include "plan/verifier/placement.hpp"

namespace peerloom::plan {
namespace {

using Origins = std::vector<std::vector<std::vector<int>>>;

constexpr int none = -1;

Origins follow(const verifier::Placement& placement, std::span<const Location> moves) {
  const Plan& plan = placement.plan;
  Origins result;
  for (const auto& steps : plan.steps) result.emplace_back(steps.size());

  ChunkMap<std::optional<int>> written(plan.ranks());
  const auto origin_of = [&](const Chunk& chunk) {
    const Chunk memory = placement.memory_of(chunk);
    return written[memory].value_or(memory.buffer == Buffer::input ? memory.rank : none);
  };
  for (const Location& move : moves) {
    const Step& step = plan.steps[move.rank][move.step];
    int origin = none;
    if (step.kind == Step::Kind::copy) {
      origin = origin_of(step.sources.front());
    } else {
      for (const Chunk& source : step.sources) result[move.rank][move.step].push_back(origin_of(source));
    }
    for (const Chunk& destination : step.destinations) written[placement.memory_of(destination)] = origin;
  }
  return result;
}

}  // namespace

Origins origins(const Plan& plan) {
  const std::vector<Location> moves = moves_in_sequence(plan);
  const std::vector<verifier::Placement> placements = verifier::placements_of(plan);
  Origins result = follow(placements.front(), moves);
  if (placements.size() == 1 || follow(placements.back(), moves) == result) return result;
  throw InvalidArgument(fmt::format(
      "plan {} cannot pre-multiply: a reduce finds an input there out of place, and a result in place",
      quote(plan.name)));
}

}  // namespace peerloom::plan
