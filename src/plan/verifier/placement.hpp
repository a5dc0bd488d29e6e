#pragma once

#include <string_view>
#include <vector>

#include "plan/chunks.hpp"
#include "plan/collective.hpp"

namespace peerloom::plan::verifier {

/// Where chunks lie in one call.
struct Placement {
  const Plan& plan;
  bool in_place;

  /// One name for all the chunks that are the same memory.
  Chunk memory_of(const Chunk& chunk) const { return in_place ? storage_of(plan, chunk) : chunk; }

  bool writes(const Step& step, const Chunk& destination) const {
    return step.kind != Step::Kind::copy || memory_of(step.sources.front()) != memory_of(destination);
  }

  /// The end of a finding.
  std::string_view remark() const { return in_place ? " (in a call in place)" : ""; }
};

/// One for each kind of call that the plan is meant for.
inline std::vector<Placement> placements_of(const Plan& plan) {
  std::vector<Placement> placements;
  if (runs_out_of_place(plan)) placements.push_back({plan, false});
  if (runs_in_place(plan)) placements.push_back({plan, true});
  return placements;
}

}  // namespace peerloom::plan::verifier
