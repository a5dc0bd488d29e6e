// Subgroups.

#include <array>
#include <optional>
#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Split, wider_modes);

using Ints = std::vector<int>;

/// The ranks in `world` of the ranks of `group`, in the group's order.
Ints members(Group& group, const Group& world) {
  const DeviceArray<int> own(group, {world.rank()});
  const DeviceArray<int> all(group, Ints(group.size()));
  group.all_gather(own, all);
  Ints ranks = all.values();
  EXPECT_EQ(ranks.at(group.rank()), world.rank());
  return ranks;
}

TEST_P(Split, OrdersEachColourByKeyAndThenByRank) {
  run(6, [](Group& world) {
    constexpr std::array colors{2'000'000'000, 0, 2'000'000'000, 2'000'000'000, 0, 7};
    constexpr std::array keys{5, 1, -2'147'483'647, 5, 0, 3};
    const std::vector<Ints> expected = {{2, 0, 3}, {4, 1}, {2, 0, 3}, {2, 0, 3}, {4, 1}, {5}};
    std::optional<Group> part = world.split(colors[world.rank()], keys[world.rank()]);
    ASSERT_TRUE(part);
    EXPECT_EQ(members(*part, world), expected[world.rank()]);
    EXPECT_EQ(part->device().backend(), backend());
    EXPECT_EQ(part->device().index(), world.device().index());
  });
}

TEST_P(Split, ANegativeColourJoinsNothing) {
  run(4, [](Group& world) {
    std::optional<Group> part = world.split(world.rank() % 2 == 0 ? -1 : 0);
    EXPECT_EQ(part.has_value(), world.rank() % 2 == 1);
    if (part) {
      EXPECT_EQ(members(*part, world), (Ints{1, 3}));
    }
    EXPECT_FALSE(world.split(-5));
    EXPECT_EQ(sum_over(world, 1), 4);
  });
}

TEST_P(Split, SubgroupsSplitAgainAndOutliveTheirParents) {
  run(6, [](Group& world) {
    std::optional<Group> half = world.split(world.rank() % 2, -world.rank());
    std::optional<Group> quarter = half->split(half->rank() / 2);
    half.reset();
    const std::vector<Ints> expected = {{0}, {1}, {4, 2}, {5, 3}, {4, 2}, {5, 3}};
    EXPECT_EQ(members(*quarter, world), expected[world.rank()]);
    world.close();
    EXPECT_EQ(sum_over(*quarter, 1), quarter->size());
  });
}

TEST_P(Split, SubgroupsMakeDifferentCallsAtOnce) {
  run(5, [](Group& world) {
    const int color = world.rank() % 2;
    std::optional<Group> part = world.split(color);
    Trial in_part(*part, mib, 1 + color);
    Trial in_world(world, mib);
    const Collective collective = color == 0 ? Collective::all_reduce : Collective::all_gather;
    for (std::size_t round = 0; round < 10; ++round) {
      for (int i = 0; i <= 2 * color; ++i) {
        EXPECT_TRUE(in_part.run({.collective = collective, .count = std::size_t{50} << round}));
      }
      EXPECT_TRUE(in_world.run({.count = 100}));
    }
  });
}

TEST_P(Split, AFailedSubgroupLeavesTheOthersWorking) {
  run(4, [](Group& world) {
    std::optional<Group> part = world.split(world.rank() / 2);
    world.barrier();
    if (world.rank() == 0) part->abort("a test");
    if (world.rank() < 2) {
      EXPECT_TRUE(throws<Aborted>([&] { part->barrier(); }));
    } else {
      EXPECT_EQ(sum_over(*part, 1), 2);
    }
    EXPECT_EQ(sum_over(world, 1), 4);
  });
}

}  // namespace
}  // namespace peerloom::test
