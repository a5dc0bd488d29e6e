#pragma once

#include <string_view>

#include "plan/chunks.hpp"

namespace peerloom::plan::verifier {

/// Where chunks lie in one call.
struct Placement {
  const Plan& plan;
  bool in_place;

  /// One name for all the chunks that are the same memory.
  Chunk memory_of(const Chunk& chunk) const {
    return in_place ? input_under(chunk, plan.collective, plan.split).value_or(chunk) : chunk;
  }

  bool writes(const Step& step, const Chunk& destination) const {
    return step.kind != Step::Kind::copy || memory_of(step.sources.front()) != memory_of(destination);
  }

  /// The end of a finding.
  std::string_view remark() const { return in_place ? " (in a call in place)" : ""; }
};

}  // namespace peerloom::plan::verifier
