#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "algorithms/families.hpp"
#include "plan/verdicts.hpp"

namespace peerloom::algorithms {
namespace {

using plan::Plan;
using plan::Step;
using Kind = plan::Finding::Kind;

constexpr int ranks = 4;

/// Takes a flag from both its wait and its signal.
Plan without_flag(Plan plan, int waiter, int index) {
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    for (Step& step : plan.steps[rank]) {
      std::erase_if(step.flags, [&](const plan::Flag& flag) {
        return flag.index == index && (step.kind == Step::Kind::wait ? rank : flag.peer) == waiter;
      });
    }
  }
  return plan;
}

Step& reduce_of(Plan& plan) { return *std::ranges::find(plan.steps[1], Step::Kind::reduce, &Step::kind); }

TEST(Mutation, EveryFlagIsNeeded) {
  for (const Algorithm& algorithm : algorithms_where(is_exchange)) {
    const Plan plan = algorithm.build(ranks);
    for (int index = 0; index < plan.flags; ++index) {
      EXPECT_TRUE(is_refused(without_flag(plan, 1, index), Kind::race)) << plan.name << ", flag " << index;
    }
  }
}

TEST(Mutation, EveryStepIsNeeded) {
  for (const Algorithm& algorithm : catalog()) {
    const Plan plan = algorithm.build(ranks);
    for (int index = 0; index < std::ssize(plan.steps[1]); ++index) {
      Plan mutant = plan;
      mutant.steps[1].erase(mutant.steps[1].begin() + index);
      EXPECT_FALSE(verify(mutant).sound()) << plan.name << ", step " << index;
    }
  }
}

TEST(Mutation, NoDepthCouldBeLower) {
  for (const Algorithm& algorithm : catalog()) {
    Plan plan = algorithm.build(ranks);
    if (--plan.depth == 0) continue;
    EXPECT_TRUE(is_refused(plan, Kind::race, "in round")) << plan.name;
  }
}

TEST(Mutation, SwappedSourcesLoseRankOrder) {
  for (const Algorithm& algorithm : algorithms_where(is_exchange)) {
    if (!reduces(algorithm.collective)) continue;
    Plan plan = algorithm.build(ranks);
    std::swap(reduce_of(plan).sources[1], reduce_of(plan).sources[2]);
    EXPECT_TRUE(is_sound(plan));
    EXPECT_FALSE(verify(plan).rank_order) << plan.name;
  }
}

TEST(Mutation, WrongChunksGiveWrongResults) {
  Plan extent = find(Collective::all_reduce, "two_shot_staged").build(ranks);
  reduce_of(extent).extent.index = 0;
  EXPECT_TRUE(is_refused(extent, Kind::wrong_result, "has the extent of part 0"));

  Plan block = find(Collective::reduce_scatter, "staged").build(ranks);
  std::swap(block.steps[1][0].sources, block.steps[1][1].sources);
  EXPECT_TRUE(is_refused(block, Kind::wrong_result, "mixes input chunk"));

  Plan gather = find(Collective::all_gather, "one_shot_packets").build(ranks);
  std::swap(gather.steps[1][1].sources, gather.steps[1][2].sources);
  EXPECT_TRUE(
      is_refused(gather, Kind::wrong_result, "holds the input of rank 3 instead of the input of rank 2"));
}

/// Every number that says where data or a signal goes.
std::vector<int*> addresses_in(Plan& plan) {
  std::vector<int*> numbers;
  for (auto& steps : plan.steps) {
    for (Step& step : steps) {
      for (auto* chunks : {&step.sources, &step.destinations}) {
        for (plan::Chunk& chunk : *chunks) numbers.insert(numbers.end(), {&chunk.rank, &chunk.index});
      }
      for (plan::Flag& flag : step.flags) numbers.insert(numbers.end(), {&flag.peer, &flag.index});
    }
  }
  return numbers;
}

constexpr std::array odd_values{std::numeric_limits<int>::min(), -1, 0, 1, 2, 3, 4,
                                std::numeric_limits<int>::max()};

TEST(Mutation, AnyOtherAddressIsRefused) {
  for (const Algorithm& algorithm : algorithms_where(is_exchange)) {
    Plan plan = algorithm.build(3);
    for (int* number : addresses_in(plan)) {
      const int right = *number;
      for (const int value : odd_values) {
        *number = value;
        ASSERT_EQ(verify(plan).sound(), value == right) << plan.name << ": " << value << " for " << right;
      }
      *number = right;
    }
  }
}

TEST(Mutation, ScrambledTimingIsSoundOrExplained) {
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Plan plan = catalog()[random() % catalog().size()].build(3);
    plan.workers = 2;
    for (int change = 0; change < 3; ++change) {
      auto& steps = plan.steps[random() % 3];
      Step& step = steps[random() % steps.size()];
      step.*std::array{&Step::worker, &Step::stage, &Step::distance}[random() % 3] = random() % 2;
      std::swap(step, steps[random() % steps.size()]);
    }
    for (const plan::Finding& finding : verify(plan).findings) {
      ASSERT_NE(finding.message.find(", worker "), std::string::npos) << finding.message;
      ASSERT_FALSE(finding.places.empty()) << finding.message;
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace peerloom::algorithms
