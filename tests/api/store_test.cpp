// What `Store` builds on the three functions that a user writes.

#include <chrono>
#include <string>
#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/folder_store.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(UsersStore, cpu_modes);

constexpr std::chrono::seconds ample(30);

TEST_P(UsersStore, GathersAndBroadcastsAnyBytesAgainAndAgain) {
  launch(3, [](Rank& rank) {
    FolderStore store(rank.folder());
    for (const char round : {'a', 'b', 'c'}) {
      const std::vector<std::string> values = {std::string{round, '\0', '\xff'}, "",
                                               std::string(5'000, round)};
      EXPECT_EQ(store.all_gather(rank.number(), 3, values[rank.number()], ample), values);
    }
  });
}

TEST_P(UsersStore, ABarrierWaitsForTheLastRankEachTime) {
  launch(3, [](Rank& rank) {
    FolderStore store(rank.folder());
    for (const Event event : {Event::ready, Event::done}) {
      if (rank.number() == 1) {
        linger();
        rank.post(event);
      }
      store.barrier(rank.number(), 3, ample);
      EXPECT_TRUE(rank.posted(event));
    }
  });
}

TEST_P(UsersStore, ATimeoutListsTheMissingRanks) {
  launch(1, [](Rank& rank) {
    FolderStore store(rank.folder());
    constexpr std::chrono::milliseconds brief(20);
    EXPECT_TRUE(throws<Timeout>([&] { store.all_gather(1, 4, "", brief); }, {"ranks 0, 2 and 3"}));
    EXPECT_TRUE(throws<Timeout>([&] { store.barrier(1, 2, brief); }, {"rank 0"}));
  });
}

TEST_P(UsersStore, OneTableServesGroupAfterGroupThroughAnyObjectAndInAnyOrderOfRanks) {
  launch(2, [&](Rank& rank) {
    for (int round = 0; round < 9; ++round) {
      FolderStore store(rank.folder());
      if (rank.number() == round % 2) linger(std::chrono::milliseconds(10));
      Group group = Group::from_store(store, (rank.number() + round) % 2, 2, options());
      EXPECT_EQ(sum_over(group, 1), 2);
    }
  });
}

}  // namespace
}  // namespace peerloom::test
