#include <gtest/gtest.h>

#include "algorithms/catalog.hpp"
#include "plan/file/format.hpp"
#include "plan/file/load.hpp"

namespace peerloom::algorithms {
namespace {

TEST(Catalog, EveryPlanComesBackFromItsFileExactly) {
  for (const Algorithm& algorithm : catalog()) {
    for (const auto& [ranks, per_host] : {std::pair{1, 1}, {2, 2}, {7, 3}, {16, 8}}) {
      const plan::Plan built = algorithm.build_on_hosts(ranks, per_host, ranks / 2);
      EXPECT_TRUE(plan::parse_plan(plan::to_json(built), "plan").plan == built) << algorithm.name << ranks;
    }
  }
}

}  // namespace
}  // namespace peerloom::algorithms
