// A rank whose process dies is an error on all others within a second, and the error names it.

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/process_state.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(KilledRank, process_modes);
PEERLOOM_RANK_SUITE(KilledHostRank, std::array{cpu_processes});

void expect_loss(const Rank& rank, int victim, const std::function<void()>& call) {
  EXPECT_TRUE(throws<PeerLost>(call, {"rank " + std::to_string(victim)}));
  EXPECT_LT(rank.seconds_since(Event::death), 1.0);
}

/// Kills this process once `wait` has returned, whatever the calling thread is then doing.
std::jthread kill_after(const Rank& rank, const std::function<void()>& wait) {
  return std::jthread([&rank, wait] {
    wait();
    rank.die();
  });
}

TEST_P(KilledRank, BetweenCalls) {
  run(3, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, {1});
    group.all_reduce(data, data);
    rank.meet();
    if (group.rank() == 1) {
      linger();
      rank.die();
    }
    expect_loss(rank, 1, [&] { group.all_reduce(data, data); });
    EXPECT_TRUE(throws<PeerLost>([&] { group.status().check(); }, {"rank 1"}));
  });
}

TEST_P(KilledRank, AmidLargeCallsOnItsMemory) {
  run(3, [](Group& group, Rank& rank) {
    const Symmetric<float> data = group.allocate<float>(mib);
    const auto keep_calling = [&] {
      for (;;) group.all_reduce(data.local(), data.local());
    };
    group.all_reduce(data.local(), data.local());
    if (group.rank() != 0) return expect_loss(rank, 0, keep_calling);
    const std::jthread killer = kill_after(rank, [] { linger(); });
    keep_calling();
  });
}

TEST_P(KilledHostRank, EndsEveryKindOfWait) {
  using Wait = std::function<void(Group&, const Symmetric<std::uint64_t>&)>;
  std::vector<float> plain(mib);
  const std::vector<Wait> waits = {
      [](Group& group, const auto&) { group.barrier(); },
      [](Group& group, const auto&) { group.allocate_bytes(8); },
      [](Group& group, const auto&) { group.split(0); },
      [](Group& group, const auto& word) { group.rendezvous(word.local().data(), 8); },
      [](Group& group, const auto& word) { group.wait_signal(word.local().data(), Compare::equal, 1); },
      [&](Group& group, const auto&) { group.all_reduce(plain, plain); },
  };
  int victim = 0;
  for (const Wait& wait : waits) {
    run(4, [&](Group& group, Rank& rank) {
      const Symmetric<std::uint64_t> word = group.allocate<std::uint64_t>(1);
      rank.meet();
      if (group.rank() == victim) {
        linger();
        rank.die();
      }
      expect_loss(rank, victim, [&] { wait(group, word); });
    });
    victim = (victim + 1) % 4;
  }
}

TEST_P(KilledHostRank, IsBlamedRatherThanARankThatIsOnlyLate) {
  run(3, [](Group& group, Rank& rank) {
    rank.meet();
    if (group.rank() == 2) {
      const std::jthread killer = kill_after(rank, [] { linger(); });
      group.barrier();
    }
    if (group.rank() == 0) return expect_loss(rank, 2, [&] { group.barrier(); });
    rank.await_end(0);
    EXPECT_TRUE(throws<PeerLost>([&] { group.barrier(); }, {"rank 2"}));
  });
}

TEST_P(KilledHostRank, ReachesRanksThatMakeNoCall) {
  launch(3, [](Rank& rank) {
    std::atomic<bool> called = false;
    rank.options().on_failure = [&](const Error& error) {
      EXPECT_TRUE(mentions(error.what(), {"rank 2"}));
      called = true;
    };
    const Group group = rank.join();
    rank.meet();
    if (group.rank() == 2) rank.die();
    EXPECT_TRUE(eventually([&] { return called.load(); }));
    expect_loss(rank, 2, [&] { group.status().check(); });
  });
}

TEST_P(KilledHostRank, FailsItsOwnGroupsAndNoOthers) {
  run(4, [](Group& world, Rank& rank) {
    std::optional<Group> pair = world.split(world.rank() / 2);
    rank.meet();
    if (world.rank() == 3) rank.die();
    expect_loss(rank, 3, [&] { world.barrier(); });
    if (world.rank() == 2) return expect_loss(rank, 1, [&] { pair->barrier(); });
    EXPECT_EQ(sum_over(*pair, 1), 2);
  });
}

TEST_P(KilledRank, DuringStartUpWhileOthersAreAwaited) {
  for (const int victim : {0, 1}) {
    launch(2, [&](Rank& rank) {
      const auto join = [&] { Group::from_id(rank.id(), rank.number(), 3, rank.options()); };
      if (rank.number() != victim) return expect_loss(rank, victim, join);
      const std::jthread killer = kill_after(rank, [before = connected_sockets()] {
        // A rank that no peer has heard of yet cannot be missed.
        EXPECT_TRUE(eventually([&] { return connected_sockets() > before; }));
        linger(std::chrono::milliseconds(500));
      });
      join();
    });
  }
}

}  // namespace
}  // namespace peerloom::test
