#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "plan/across_hosts.hpp"
#include "plan/hosts.hpp"
#include "plan/staging.hpp"

namespace peerloom::plan {

/// Whether the step keeps to its host, or is a put or a get.
inline bool suits_a_network(const Plan& plan, int rank, const Step& step) {
  std::vector<Chunk> operands = step.sources;
  operands.insert(operands.end(), step.destinations.begin(), step.destinations.end());
  const auto is_far = [&](const Chunk& chunk) { return are_apart(plan, rank, chunk.rank); };
  const auto far = std::ranges::count_if(operands, is_far);
  return far == 0 || (far == 1 && step.kind == Step::Kind::copy && operands.size() == 2 &&
                      std::ranges::find_if(operands, is_far)->buffer == Buffer::scratch &&
                      std::ranges::count(operands, Buffer::packets, &Chunk::buffer) == 0);
}

/// Whether `across_hosts` keeps all its promises for this sound plan.
inline testing::AssertionResult crosses_well(Plan plan, const std::vector<int>& hosts) {
  const Plan result = across_hosts(plan, hosts);
  plan.hosts = hosts;
  const Report before = verify(plan);
  const Report after = verify(result);
  if (!after.sound()) return failure_with(after);
  if (result.modes != plan.modes || result.hosts != hosts || result.custom != plan.custom ||
      result.root != plan.root || (result.packet_chunks > 0) != (plan.packet_chunks > 0)) {
    return testing::AssertionFailure() << "it is for other calls";
  }
  if (after.rank_order != before.rank_order || after.roundings != before.roundings) {
    return testing::AssertionFailure() << "it reduces in another way";
  }
  if (after.chunks_sent != before.chunks_sent || after.between_hosts.chunks != before.between_hosts.chunks ||
      outputs_written(result) != outputs_written(plan)) {
    return testing::AssertionFailure() << "it moves other data";
  }
  for (int rank = 0; rank < result.ranks(); ++rank) {
    for (const Step& step : result.steps[rank]) {
      if (!suits_a_network(result, rank, step)) {
        return testing::AssertionFailure() << "rank " << rank << " has a far step that is no put or get";
      }
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace peerloom::plan
