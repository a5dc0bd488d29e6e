// The ways in which ranks find each other, and what happens when they cannot.

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/folder_store.hpp"
#include "support/throws.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(StartUp, usual_modes);
PEERLOOM_RANK_SUITE(FailedStartUp, cpu_modes);
PEERLOOM_RANK_SUITE(ProcessStartUp, std::array{cpu_processes});
PEERLOOM_RANK_SUITE(RunThreads, thread_modes);

TEST_P(StartUp, FromAnIdInAnyOrderOfArrival) {
  launch(3, [](Rank& rank) {
    linger(std::chrono::milliseconds(40 * (2 - rank.number())));
    Group group = Group::from_id(rank.id(), rank.number(), 3, rank.options());
    EXPECT_EQ(group.rank(), rank.number());
    EXPECT_EQ(group.size(), 3);
    EXPECT_EQ(group.device().backend(), backend());
    EXPECT_EQ(group.device().index(), rank.number() % Device::count(backend()));
    EXPECT_NE(group.device().name(), "");
    EXPECT_EQ(sum_over(group, 1 + rank.number()), 6);
  });
}

TEST_P(StartUp, FromAUsersStoreMoreThanOnce) {
  launch(3, [](Rank& rank) {
    FolderStore store(rank.folder());
    Group first = Group::from_store(store, rank.number(), 3, rank.options());
    Group second = Group::from_store(store, rank.number(), 3, rank.options());
    EXPECT_EQ(second.rank(), rank.number());
    EXPECT_EQ(sum_over(second, 2), 6);
    EXPECT_EQ(sum_over(first, 1), 3);
  });
}

TEST_P(ProcessStartUp, FromTheVariablesOfTorchrun) {
  launch(3, [](Rank& rank) {
    const std::string number = std::to_string(rank.number());
    for (const char* name : {"RANK", "LOCAL_RANK"}) ::setenv(name, number.c_str(), 1);
    for (const char* name : {"WORLD_SIZE", "LOCAL_WORLD_SIZE"}) ::setenv(name, "3", 1);
    // On one host these only name the job. The folder tells it from the same test in another process.
    ::setenv("MASTER_ADDR", "localhost", 1);
    ::setenv("MASTER_PORT", "29500", 1);
    ::setenv("TORCHELASTIC_RUN_ID", rank.folder().c_str(), 1);
    Group first = Group::from_environment(rank.options());
    Group second = Group::from_environment(rank.options());
    EXPECT_EQ(first.rank(), rank.number());
    EXPECT_EQ(sum_over(second, 2), 6);
    EXPECT_EQ(sum_over(first, 1), 3);
  });
}

TEST_P(ProcessStartUp, AGroupMayMixProcessesAndThreads) {
  Job mixed = job(7);
  mixed.ranks_per_process = 3;
  run_job(mixed, [](Rank& rank) {
    Group group = rank.join();
    Trial trial(group, mib);
    for (Call call : calls_of_every_algorithm()) {
      call.count = 10'007;
      EXPECT_TRUE(trial.run(call));
    }
  });
}

TEST_P(FailedStartUp, ATimeoutListsTheMissingRanks) {
  shorten_timeout();
  launch(3, [](Rank& rank) {
    const auto join = [&] { Group::from_id(rank.id(), 2 * rank.number(), 5, rank.options()); };
    EXPECT_TRUE(throws<Timeout>(join, {"ranks 1 and 3"}));
  });
}

TEST_P(FailedStartUp, ATimeoutNamesAMissingFirstRank) {
  shorten_timeout();
  launch(2, [](Rank& rank) {
    FolderStore store(rank.folder());
    const auto join = [&] {
      if (rank.number() == 0) return Group::from_id(rank.id(), 1, 2, rank.options());
      return Group::from_store(store, 1, 2, rank.options());
    };
    EXPECT_TRUE(throws<Timeout>(join, {"rank 0"}));
  });
}

/// Runs a start-up that cannot succeed. It must fail on every rank long before the timeout.
void expect_refusal(Rank& rank, int number, int size, const std::vector<std::string>& phrases) {
  const auto start = std::chrono::steady_clock::now();
  EXPECT_TRUE(throws<Error>([&] { Group::from_id(rank.id(), number, size, rank.options()); }, phrases));
  EXPECT_LT(std::chrono::steady_clock::now() - start, *rank.options().timeout / 2);
}

TEST_P(FailedStartUp, TwoRanksClaimOneNumber) {
  launch(2, [](Rank& rank) { expect_refusal(rank, 1, 3, {"rank 1"}); });
}

TEST_P(FailedStartUp, ARankThatComesJustAfterTheFailureHearsOfIt) {
  launch(2, [](Rank& rank) {
    expect_refusal(rank, 1, 3, {"both say"});
    // The one that was turned away is back first, and comes again as the missing rank 0.
    if (rank.posted(Event::done)) return;
    rank.post(Event::done);
    expect_refusal(rank, 0, 3, {"both say"});
  });
}

TEST_P(FailedStartUp, TwoRanksClaimToBeTheFirst) {
  shorten_timeout();
  launch(2, [](Rank& rank) {
    // The one that came first may see only that rank 1 is missing.
    const std::string error = error_of([&] { Group::from_id(rank.id(), 0, 2, rank.options()); });
    EXPECT_NE(error, "");
    if (mentions(error, {"rank 0"})) rank.post(Event::done);
    rank.meet();
    EXPECT_TRUE(rank.posted(Event::done)) << error;
  });
}

TEST_P(FailedStartUp, RanksDifferInSize) {
  launch(2, [](Rank& rank) { expect_refusal(rank, rank.number(), 13 + 4 * rank.number(), {"13", "17"}); });
}

TEST_P(RunThreads, RunsEachRankOnce) {
  std::atomic<int> ranks = 0;
  const auto body = [&](Group& group) {
    EXPECT_EQ(group.device().backend(), backend());
    EXPECT_EQ(sum_over(group, 1), 4);
    ranks += 1 << (4 * group.rank());
  };
  run_threads(4, body, options());
  EXPECT_EQ(ranks, 0x1111);
}

TEST_P(RunThreads, ThrowsWhatARankThrewAndFreesTheOthers) {
  const auto body = [](Group& group) {
    group.barrier();
    if (group.rank() == 2) throw std::out_of_range("the user's own");
    group.barrier();
  };
  const auto start = std::chrono::steady_clock::now();
  EXPECT_TRUE(throws<std::out_of_range>([&] { run_threads(3, body, options()); }, {"the user's own"}));
  EXPECT_LT(std::chrono::steady_clock::now() - start, *options().timeout / 2);
}

}  // namespace
}  // namespace peerloom::test
