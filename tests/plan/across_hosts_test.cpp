#include "plan/across_hosts.hpp"

#include <gmock/gmock.h>

#include "peerloom/error.hpp"
#include "plan/crossing.hpp"
#include "plan/lower.hpp"
#include "plan/outside_plans.hpp"

namespace peerloom::plan {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr auto input = Program::input;
constexpr auto output = Program::output;
constexpr auto scratch = Program::scratch;

Chunk packets(int rank, int index) { return {rank, Buffer::packets, index}; }
Step copy(Chunk from, std::vector<Chunk> to) { return {.sources = {from}, .destinations = std::move(to)}; }
Step signal(std::vector<Flag> flags) { return {.kind = Step::Kind::signal, .flags = std::move(flags)}; }
Step wait(std::vector<Flag> flags) { return {.kind = Step::Kind::wait, .flags = std::move(flags)}; }
Step on_worker(int worker, Step step) {
  step.worker = worker;
  return step;
}

/// A sound plan of one round, which states no result.
Plan plan_of(std::vector<std::vector<Step>> steps) {
  Plan plan{.name = "p",
            .workers = 2,
            .scratch_chunks = 2,
            .packet_chunks = 2,
            .flags = 2,
            .steps = std::move(steps),
            .custom = CustomCollective{}};
  overlay_from_start(plan);
  EXPECT_TRUE(is_sound(plan));
  return plan;
}

TEST(AcrossHosts, FarPacketsShareAFlagAndNearOnesStay) {
  const Plan plan =
      plan_of({{copy(input(0, 0), {packets(1, 1), packets(2, 0)}), copy(input(0, 0), {packets(2, 1)})},
               {copy(packets(1, 1), {output(1, 0)})},
               {copy(packets(2, 1), {output(2, 0)}), copy(packets(2, 0), {output(2, 0)})}});
  const Plan result = across_hosts(plan, {0, 0, 1});
  EXPECT_THAT(result.steps[0],
              ElementsAre(copy(input(0, 0), {packets(1, 0)}), copy(input(0, 0), {scratch(2, 0)}),
                          copy(input(0, 0), {scratch(2, 1)}), signal({{2, 0}})));
  EXPECT_THAT(result.steps[2], ElementsAre(wait({{0, 0}}), copy(scratch(2, 1), {output(2, 0)}),
                                           copy(scratch(2, 0), {output(2, 0)})));
  EXPECT_THAT(posted_puts(result, 0), ElementsAre(false, true, true, false));
  EXPECT_EQ(across_hosts(plan, {0, 1, 2}).packet_chunks, 1);
}

TEST(AcrossHosts, APacketThatIsAnsweredIsNotHeldBackForTheNext) {
  const Plan plan = plan_of({{copy(input(0, 0), {packets(1, 0)}), copy(packets(0, 0), {packets(1, 1)})},
                             {copy(packets(1, 0), {packets(0, 0)}), copy(packets(1, 1), {output(1, 0)})}});
  EXPECT_TRUE(crosses_well(plan, {0, 1}));
}

TEST(AcrossHosts, EachWorkerThatReadsAFarPacketWaitsForIt) {
  const Plan plan =
      plan_of({{copy(input(0, 0), {packets(1, 0)})},
               {copy(packets(1, 0), {output(1, 0)}), on_worker(1, copy(packets(1, 0), {scratch(1, 0)}))}});
  EXPECT_TRUE(crosses_well(plan, {0, 1}));
  EXPECT_TRUE(posted_puts(across_hosts(plan, {0, 1}), 0)[0]);
}

TEST(AcrossHosts, APutPassesNoStepThatOverwritesItsSourceInPlace) {
  const Step put = copy(input(0, 0), {scratch(1, 0)});
  const auto first_step = [&](const Step& between) {
    const Plan plan = plan_of({{put, between, signal({{1, 0}})}, {wait({{0, 0}})}});
    return across_hosts(plan, {0, 1}).steps[0][0];
  };
  EXPECT_NE(first_step(copy(input(0, 0), {output(0, 0)})), put);
  EXPECT_EQ(first_step(copy(scratch(0, 0), {output(0, 0)})), put);
  EXPECT_EQ(first_step(copy(scratch(1, 0), {scratch(0, 0)})), put);
}

TEST(AcrossHosts, RefusesFarBuffersAndBadHosts) {
  Program program("pull", Collective::broadcast, 2);
  program.copy(input(0, 0), output(0, 0));
  program.copy(input(0, 0), output(1, 0), Transfer::pull);
  const Plan plan = lower(program);
  EXPECT_TRUE(crosses_well(plan, {1, 1}));
  const auto apart = [&] { across_hosts(plan, {0, 1}); };
  EXPECT_THAT(apart, ThrowsMessage<InvalidArgument>(HasSubstr("rank 1 touches input[0] of rank 0")));
  for (const auto& hosts : {std::vector{0}, {0, 0, 0}, {-1, -1}, {2, 2}}) {
    EXPECT_THROW(across_hosts(plan, hosts), InvalidArgument);
  }
  EXPECT_THROW(posted_puts(plan, 2), InvalidArgument);
}

TEST(PostedPuts, NeedASignalFromTheSenderToTheOwnerWhichIsAddedIfMissing) {
  Plan plan = plan_of({{copy(input(0, 0), {scratch(2, 0)}), signal({{1, 0}})},
                       {wait({{0, 0}}), signal({{2, 0}})},
                       {wait({{1, 0}}), copy(scratch(2, 0), {output(2, 0)})}});
  plan.hosts = {0, 1, 2};
  EXPECT_THAT(posted_puts(plan, 0), Each(false));
  EXPECT_TRUE(crosses_well(plan, plan.hosts));
  EXPECT_THAT(posted_puts(across_hosts(plan, plan.hosts), 0), ElementsAre(true, false));
}

TEST(PostedPuts, ASignalBeforeThePutDoesNotCount) {
  Plan plan = plan_of({{signal({{2, 1}}), copy(input(0, 0), {scratch(2, 0)}), signal({{1, 0}})},
                       {wait({{0, 0}}), signal({{2, 0}})},
                       {wait({{1, 0}, {0, 1}}), copy(scratch(2, 0), {output(2, 0)})}});
  plan.hosts = {0, 1, 2};
  EXPECT_THAT(posted_puts(plan, 0), Each(false));
}

TEST(PostedPuts, NoneThatAThirdRankReadsOrThatNobodyDoes) {
  const Plan shared = plan_of({{copy(input(0, 0), {scratch(1, 0)}), signal({{1, 0}, {2, 0}})},
                               {wait({{0, 0}}), copy(scratch(1, 0), {output(1, 0)})},
                               {wait({{0, 0}}), copy(scratch(1, 0), {output(2, 0)})}});
  EXPECT_THAT(posted_puts(across_hosts(shared, {0, 1, 1}), 0), Each(false));
  const Plan unread = plan_of({{copy(input(0, 0), {scratch(1, 0)})}, {}});
  EXPECT_THAT(posted_puts(across_hosts(unread, {0, 1}), 0), Each(false));
}

TEST(AcrossHosts, HoldsForEverySoundPlanOfMscclpp) {
  for_each_sound_plan_of_mscclpp([](const Plan& sound) {
    const Plan plan = staged(sound);
    const int ranks = plan.ranks();
    std::vector<int> interleaved(ranks);
    for (int rank = 0; rank < ranks; ++rank) interleaved[rank] = rank % 2;
    EXPECT_TRUE(crosses_well(plan, interleaved));
    for (const int per_host : std::set{1, (ranks + 1) / 2, std::max(ranks - 1, 1)}) {
      EXPECT_TRUE(crosses_well(plan, fill_hosts(ranks, per_host))) << "by " << per_host;
    }
  });
}

}  // namespace
}  // namespace peerloom::plan
