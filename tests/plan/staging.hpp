#pragma once

#include <gtest/gtest.h>

#include <set>

#include "plan/collective.hpp"
#include "plan/staged.hpp"
#include "plan/verdicts.hpp"

namespace peerloom::plan {

inline std::set<Chunk> outputs_written(const Plan& plan) {
  std::set<Chunk> written;
  for (const auto& steps : plan.steps) {
    for (const Step& step : steps) written.insert(step.destinations.begin(), step.destinations.end());
  }
  std::erase_if(written, [](const Chunk& chunk) { return chunk.buffer != Buffer::output; });
  return written;
}

/// Whether `staged` keeps all its promises for this sound plan.
inline testing::AssertionResult stages_well(const Plan& plan) {
  const Plan result = staged(plan);
  const Report before = verify(plan);
  const Report after = verify(result);
  if (!after.sound()) return failure_with(after);
  if (result.modes != Modes::both || result.name != plan.name || result.collective != plan.collective ||
      result.custom != plan.custom || result.root != plan.root || result.hosts != plan.hosts) {
    return testing::AssertionFailure() << "it is for other calls";
  }
  if (after.rank_order != before.rank_order || after.roundings != before.roundings) {
    return testing::AssertionFailure() << "it reduces in another way";
  }
  std::set<Chunk> wanted = outputs_written(plan);
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    if (exposure(result, rank) != Exposure{})
      return testing::AssertionFailure() << "it exposes rank " << rank;
    for (int index = 0; index < output_chunks(plan); ++index) {
      if (!required_in(plan, {rank, Buffer::output, index}).empty())
        wanted.insert({rank, Buffer::output, index});
    }
  }
  if (outputs_written(result) != wanted) return testing::AssertionFailure() << "it writes other outputs";
  return testing::AssertionSuccess();
}

}  // namespace peerloom::plan
