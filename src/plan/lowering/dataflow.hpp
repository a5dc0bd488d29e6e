#pragma once

#include <optional>
#include <vector>

#include "plan/program.hpp"

namespace peerloom::plan {

/// A program while passes rewrite it. Operations still run one after another, but may have several
/// destinations.
struct Dataflow {
  Collective collective = Collective::all_reduce;
  int ranks = 1;
  int split = 1;
  std::vector<Operation> operations;

  /// The input chunk that `step` destroys by writing `destination` in a call in place.
  std::optional<Chunk> overwritten_input(const Step& step, const Chunk& destination) const {
    const auto under = input_under(destination, collective, split);
    if (step.kind == Step::Kind::copy && under == step.sources.front()) return std::nullopt;
    return under;
  }
};

}  // namespace peerloom::plan
