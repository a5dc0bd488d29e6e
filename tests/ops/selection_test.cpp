#include "ops/selection.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "algorithms/catalog.hpp"
#include "base/names.hpp"
#include "plan/verify.hpp"

namespace peerloom::ops {
namespace {

std::vector<Setting> settings_of(int ranks) {
  return {{.ranks = ranks},
          {.ranks = ranks, .crowded = true},
          {.ranks = ranks, .on_gpu = true},
          {.ranks = ranks, .on_gpu = true, .ranks_per_device = ranks}};
}

TEST(CostModel, CountsTheBytesThatTheVerifierDoes) {
  using enum Collective;
  for (const Setting& setting : settings_of(5)) {
    for (const Collective collective : {all_reduce, all_gather, reduce_scatter, all_to_all}) {
      for (const Demands& demands : default_candidates(collective, setting)) {
        const plan::Plan plan = algorithms::find(collective, demands.algorithm).build(setting.ranks);
        const plan::Report report = plan::verify(plan);
        EXPECT_TRUE(report.rank_order) << demands.algorithm;
        EXPECT_EQ(demands.packets, plan.packet_chunks != 0) << demands.algorithm;
        EXPECT_DOUBLE_EQ(demands.remote_bytes, 1.0 * report.chunks_sent.at(0) / plan.split)
            << demands.algorithm;
      }
    }
  }
}

TEST(Selection, TakesAnyBuffersAlikeWhenSmallAndNeitherPacksNorCopiesWhenLarge) {
  for (const int ranks : {2, 3, 8, 64}) {
    for (const Setting& setting : settings_of(ranks)) {
      const Selection selection(setting);
      for (const Collective collective : values_of<Collective>()) {
        const Selection::Choice small = selection.choose(collective, 16);
        EXPECT_EQ(small.plain, small.symmetric) << name_of(collective) << " for " << ranks;
        const Selection::Choice large = selection.choose(collective, std::size_t{16} << 20);
        const std::string_view plain = algorithms::catalog()[large.plain].name;
        EXPECT_TRUE(plain.ends_with("staged") || plain == "two_shot_shared") << plain << " for " << ranks;
        EXPECT_TRUE(algorithms::catalog()[large.symmetric].name.ends_with("direct")) << ranks;
      }
    }
  }
}

TEST(Selection, LeavesOneShotSoonerWhereBytesCrossNvlink) {
  const auto longest_one_shot = [](int ranks_per_device) {
    const Selection selection({.ranks = 4, .on_gpu = true, .ranks_per_device = ranks_per_device});
    const auto name_at = [&](std::size_t bytes) {
      return algorithms::catalog()[selection.choose(Collective::all_reduce, bytes).plain].name;
    };
    std::size_t bytes = 16 << 20;
    while (!name_at(bytes).starts_with("one_shot")) bytes -= 1024;
    return bytes;
  };
  EXPECT_LT(longest_one_shot(1), longest_one_shot(4));
}

}  // namespace
}  // namespace peerloom::ops
