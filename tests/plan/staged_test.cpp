#include "plan/staged.hpp"

#include <gmock/gmock.h>

#include "peerloom/error.hpp"
#include "plan/lower.hpp"
#include "plan/origins.hpp"
#include "plan/outside_plans.hpp"
#include "plan/staging.hpp"

namespace peerloom::plan {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr auto input = Program::input;
constexpr auto output = Program::output;
constexpr auto scratch = Program::scratch;

Step copy(Chunk from, Chunk to) { return {.sources = {from}, .destinations = {to}}; }
Step reduce(std::vector<Chunk> sources, Chunk to) {
  return {.kind = Step::Kind::reduce, .sources = std::move(sources), .destinations = {to}};
}

TEST(Staged, APlanThatFindsItsResultInPlaceCopiesItOutOfPlace) {
  const Plan idle{.name = "p", .collective = Collective::all_gather, .steps = {{}}, .modes = Modes::in_place};
  ASSERT_TRUE(is_sound(idle));
  EXPECT_THAT(staged(idle).steps[0], ElementsAre(copy(input(0, 0), output(0, 0))));
}

TEST(Staged, APlanThatWouldOverwriteItsInputServesCallsInPlace) {
  Program swap("p", {.input_blocks = 2, .output_blocks = 3, .in_place = {{0, 1, std::nullopt}}}, 1);
  swap.set_modes(Modes::out_of_place);
  for (const int index : {0, 1}) {
    swap.require(output(0, index), {input(0, 1 - index)});
    swap.copy(input(0, 1 - index), output(0, index));
  }
  Plan plan = lower(swap, {.workers = 2, .threads = 64, .replicas = 3});
  EXPECT_TRUE(stages_well(plan));
  EXPECT_EQ(staged(plan).threads, 64);
  EXPECT_EQ(staged(plan).replicas, 6);
  plan.modes = Modes::both;
  EXPECT_FALSE(verify(plan).sound());
}

TEST(Staged, APlanWithNoResultMayReadWhatItHasNotWritten) {
  const Plan plan{.name = "p",
                  .scratch_chunks = 1,
                  .steps = {{reduce({output(0, 0), scratch(0, 0)}, output(0, 0))}},
                  .custom = CustomCollective{.in_place = {{0}}},
                  .modes = Modes::out_of_place};
  ASSERT_TRUE(is_sound(plan));
  EXPECT_TRUE(stages_well(plan));
  EXPECT_EQ(staged(plan).steps[0][0].sources[0], output(0, 0));
}

TEST(Staged, HoldsForEverySoundPlanOfMscclpp) {
  for_each_sound_plan_of_mscclpp([](const Plan& plan) {
    EXPECT_TRUE(stages_well(plan));
    EXPECT_EQ(origins(plan).size(), plan.steps.size());
  });
}

TEST(Origins, FollowCopiesAndEndAtAReduce) {
  Program program("p", Collective::reduce, 3);
  const Chunk relayed = program.send(program.send(input(2, 0), 1), 0);
  const Chunk sum = program.reduce_at(0, {relayed, input(0, 0)});
  program.reduce({input(1, 0), sum}, output(0, 0));
  const Plan plan = lower(program);
  const auto found = origins(plan);
  std::vector<std::vector<int>> of_reduces;
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    ASSERT_EQ(found[rank].size(), plan.steps[rank].size());
    for (const auto& sources : found[rank]) {
      if (!sources.empty()) of_reduces.push_back(sources);
    }
  }
  EXPECT_THAT(of_reduces, ElementsAre(ElementsAre(2, 0), ElementsAre(1, -1)));
}

TEST(Origins, GoByThePlansMode) {
  Plan plan{.name = "p", .steps = {{reduce({output(0, 0)}, output(0, 0))}}, .modes = Modes::in_place};
  EXPECT_THAT(origins(plan)[0], ElementsAre(ElementsAre(0)));

  plan.steps = {{copy(input(0, 0), output(0, 0)), reduce({input(0, 0)}, output(0, 0)),
                 reduce({input(0, 0)}, output(0, 0))}};
  EXPECT_THAT(origins(plan)[0], ElementsAre(IsEmpty(), ElementsAre(0), ElementsAre(-1)));
  plan.modes = Modes::out_of_place;
  EXPECT_THAT(origins(plan)[0], ElementsAre(IsEmpty(), ElementsAre(0), ElementsAre(0)));
  plan.modes = Modes::both;
  ASSERT_TRUE(is_sound(plan));
  EXPECT_THROW(origins(plan), InvalidArgument);
}

}  // namespace
}  // namespace peerloom::plan
