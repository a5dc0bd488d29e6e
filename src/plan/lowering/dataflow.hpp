#pragma once

#include <optional>
#include <vector>

#include "plan/collective.hpp"
#include "plan/program.hpp"

namespace peerloom::plan {

/// A program while passes rewrite it. Operations still run one after another, but may have several
/// destinations.
struct Dataflow {
  /// The program's.
  const Plan& shape;
  int workers = 1;
  std::vector<Operation> operations{};

  int ranks() const { return shape.ranks(); }
  /// A *lane* is one worker of one rank.
  int lane(int rank, int worker) const { return rank * workers + worker; }

  /// The input chunk that `step` destroys by writing `destination` in a call in place.
  std::optional<Chunk> overwritten_input(const Step& step, const Chunk& destination) const {
    const auto under = input_under(shape, destination);
    if (step.kind == Step::Kind::copy && under == step.sources.front()) return std::nullopt;
    return under;
  }
};

}  // namespace peerloom::plan
