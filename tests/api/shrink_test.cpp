// After a failure, or without one, some ranks go on in a smaller group.

#include <thread>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(ShrinkAfterADeath, process_modes);
PEERLOOM_ALSO_ACROSS_HOSTS(ShrinkAfterADeath, std::array{Mode{Backend::cpu, true, true}});
PEERLOOM_RANK_SUITE(ShrinkAmidDeaths, (std::array{cpu_processes, Mode{Backend::cpu, true, true}}));
PEERLOOM_RANK_SUITE(Shrink, (std::array{cpu_threads, cuda_threads, modes_across_hosts[0]}));

TEST_P(ShrinkAfterADeath, TheSurvivorsKeepTheirOrderAndGoOn) {
  run(3, [](Group& world, Rank& rank) {
    EXPECT_EQ(sum_over(world, 1), 3);
    rank.meet();
    if (world.rank() == 0) rank.die();
    EXPECT_TRUE(throws<PeerLost>([&] { sum_over(world, 1); }, {"rank 0"}));
    EXPECT_EQ(culprits_of([&] { world.barrier(); }), std::vector{0});
    Group rest = world.shrink();
    world.close();
    EXPECT_EQ(rest.size(), 2);
    EXPECT_EQ(rest.rank(), rank.number() - 1);
    EXPECT_EQ(sum_over(rest, static_cast<float>(rank.number())), 3);
    EXPECT_EQ(rest.allocate<float>(5).size(), 5U);
    rest.close();
  });
}

TEST_P(ShrinkAmidDeaths, ARankThatDiesMeanwhileIsLeftOutToo) {
  for (const int microseconds : {0, 300, 1'000, 3'000, 10'000, 30'000}) {
    launch(4, [&](Rank& rank) {
      Group group = rank.join();
      rank.meet();
      if (rank.number() == 0) group.abort("to shrink");
      std::jthread killer;
      if (rank.number() == microseconds % 7 % 4) {
        killer = std::jthread([&] {
          std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
          rank.die();
        });
      }
      // The victim may last into the new group, which then fails in its turn.
      for (group = group.shrink(); group.size() == 4; group = group.shrink()) {
        EXPECT_TRUE(throws<PeerLost>([&] {
          for (;;) group.barrier();
        }));
      }
      EXPECT_EQ(sum_over(group, 1), 3);
      group.close();
    });
  }
}

TEST_P(Shrink, LeavesOutWhoIsExcludedOrHasClosedAndTheParentGoesOn) {
  run(4, [](Group& world, Rank& rank) {
    if (world.rank() != 1) {
      Group three = world.shrink({1});
      EXPECT_EQ(sum_over(three, static_cast<float>(world.rank())), 5);
      EXPECT_TRUE(throws<InvalidArgument>([&] { world.shrink(); }, {"excluded rank 1"}));
    }
    rank.meet();
    EXPECT_EQ(sum_over(world, 1), 4);
    rank.meet();
    if (world.rank() % 2 == 1) return;
    Group two = world.shrink({1});
    EXPECT_EQ(sum_over(two, static_cast<float>(world.rank())), 2);
  });
}

TEST_P(Shrink, NamesARankThatLivesAndDoesNotComeAndCanThenExcludeIt) {
  run(3, [](Group& world, Rank& rank) {
    if (world.rank() == 2) return rank.await(Event::done);
    world.set_timeout(std::chrono::milliseconds(300));
    EXPECT_TRUE(throws<Timeout>([&] { world.shrink(); }, {"in shrink for rank", "exclude it"}));
    world.set_timeout(std::chrono::seconds(30));
    Group two = world.shrink({2});
    EXPECT_EQ(sum_over(two, 1), 2);
    rank.post(Event::done);
  });
}

TEST_P(Shrink, RefusesListsThatAreWrongOrDiffer) {
  run(3, [](Group& world, Rank& rank) {
    EXPECT_TRUE(throws<InvalidArgument>([&] { world.shrink({3}); }, {"no rank 3"}));
    EXPECT_TRUE(throws<InvalidArgument>([&] { world.shrink({world.rank()}); }, {"must not call it"}));
    rank.meet();
    if (world.rank() == 2) return;
    EXPECT_TRUE(
        throws<Mismatch>([&] { world.shrink(world.rank() == 0 ? std::vector{2} : std::vector<int>()); },
                         {"excludes rank 2", "excludes no rank"}));
  });
}

TEST_P(Shrink, CanBeTriedAgainWithListsThatAgree) {
  run(3, [](Group& world, Rank& rank) {
    EXPECT_TRUE(
        throws<Mismatch>([&] { world.shrink(world.rank() == 0 ? std::vector{2} : std::vector<int>()); }));
    rank.meet();
    linger();  // For the news to cross hosts.
    EXPECT_EQ(world.shrink().size(), 3);
  });
}

TEST_P(Shrink, IsEndedByAnAbort) {
  run(2, [](Group& world, Rank& rank) {
    if (world.rank() == 0) {
      const std::jthread watchdog([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); linger()) world.abort("it takes too long");
      });
      EXPECT_TRUE(throws<Aborted>([&] { world.shrink(); }));
    }
    rank.meet();
    EXPECT_TRUE(eventually([&] { return !world.status().ok(); }));
  });
}

}  // namespace
}  // namespace peerloom::test
