#include <gmock/gmock.h>

#include "algorithms/families.hpp"
#include "plan/crossing.hpp"

namespace peerloom::algorithms {
namespace {

using plan::Plan;

const std::vector<std::vector<int>>& layouts() {
  static const std::vector<std::vector<int>> all{
      {0, 1},       {0, 0, 1, 1},    {0, 0, 0, 1},       {0, 1, 1, 1},          {0, 1, 0, 1},
      {0, 1, 2, 3}, {0, 0, 0, 1, 1}, {0, 0, 1, 1, 2, 2}, {4, 0, 4, 2, 0, 4, 4}, {0, 0, 0, 0, 1, 1, 1, 1}};
  return all;
}

TEST(AcrossHosts, HoldsForEveryBuiltIn) {
  for (const Algorithm& algorithm : catalog()) {
    for (const std::vector<int>& hosts : layouts()) {
      const int ranks = static_cast<int>(hosts.size());
      const Plan plan = algorithm.build(ranks, ranks / 2);
      EXPECT_TRUE(crosses_well(algorithm.needs_symmetric ? staged(plan) : plan, hosts))
          << name_of(algorithm.collective) << " " << algorithm.name << testing::PrintToString(hosts);
    }
  }
}

}  // namespace
}  // namespace peerloom::algorithms
