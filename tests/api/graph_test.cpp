// Replayable: every device operation can be captured in a CUDA graph.

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "api/internals.hpp"
#include "backend/device.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/replay.hpp"
#include "support/throws.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Graphs, std::array{cuda_threads});

/// Captures a warm all-reduce of `data`.
Replay capture_sum(Group& group, View data) {
  group.all_reduce(data, data);
  return {group, [&](Stream stream) { group.all_reduce(data, data, Reduce::sum, {.stream = stream}); }};
}

TEST_P(Graphs, EveryAlgorithmGivesFreshResultsAmongOrdinaryCalls) {
  options().staging_bytes = mib;
  run(3, [](Group& group) {
    Trial captured(group, 4 * mib, 1);
    Trial ordinary(group, 4 * mib, 2);
    for (Call call : calls_of_every_algorithm()) {
      for (const std::size_t count : {100, 300'007}) {
        call.count = count;
        EXPECT_TRUE(captured.run(call));
        const Replay replay(group, [&](Stream stream) { captured.call(stream); });
        // With none, one and two calls in between, replays meet both halves of any alternating scratch.
        for (int between = 0; between < 4; ++between) {
          captured.prepare(call);
          if (between == group.rank()) linger(std::chrono::milliseconds(2));
          replay.run();
          EXPECT_TRUE(captured.check());
          for (int i = 0; i < between; ++i) EXPECT_TRUE(ordinary.run(call));
        }
      }
    }
  });
}

TEST_P(Graphs, AReplayKeepsAFactorThatIsANumberAndReadsAnElementAgain) {
  run(3, [](Group& group) {
    Trial trial(group, 2 * mib);
    for (const Scaling scaling : {Scaling::number, Scaling::element}) {
      for (const std::size_t count : {100, 300'007}) {
        const Call call{.count = count, .scaling = scaling};
        EXPECT_TRUE(trial.run(call));
        const Replay replay(group, [&](Stream stream) { trial.call(stream); });
        for (int round = 0; round < 3; ++round) {
          trial.prepare(call);
          replay.run();
          EXPECT_TRUE(trial.check());
        }
      }
    }
  });
}

TEST_P(Graphs, ReplaysFollowEachOtherAcrossTheCountersWrap) {
  run(3, [](Group& group) {
    const DeviceArray<std::uint32_t> data(group, std::vector<std::uint32_t>(9, 1));
    const Replay replay = capture_sum(group, data);
    Internals::engine(group).skip_to_call(std::numeric_limits<std::uint32_t>::max() - 100);
    std::uint32_t expected = 3;
    for (int i = 0; i < 300; ++i, expected *= 3) replay.launch();
    replay.finish();
    EXPECT_EQ(data.values(), std::vector<std::uint32_t>(9, expected));
  });
}

TEST_P(Graphs, OneRankMayReplayWhatAnotherCalls) {
  run(2, [](Group& group) {
    const DeviceArray<float> data(group, {1});
    const Replay replay = capture_sum(group, data);
    for (int i = 0; i < 4; ++i) i % 2 == group.rank() ? replay.run() : group.all_reduce(data, data);
    EXPECT_EQ(data.values()[0], 32);
  });
}

TEST_P(Graphs, OneSidedCallsAndBarriersReplay) {
  run(2, [](Group& group) {
    const int peer = 1 - group.rank();
    const Symmetric<std::uint64_t> memory = group.allocate<std::uint64_t>(4);
    const auto word = [&](int i) { return memory.local().subspan(i, 1); };
    const auto there_and_back = [&](Stream stream) {
      group.put_signal(word(1), word(0), word(3).data(), Signal::set, 1, peer, stream);
      group.wait_signal(word(3).data(), Compare::equal, 1, stream);
      group.signal(word(3).data(), Signal::set, 0, group.rank(), stream);
      group.barrier(stream);
      group.get(word(2), word(1), peer, stream);
      group.barrier(stream);
    };
    there_and_back(group.stream());
    group.synchronize();
    const Replay replay(group, there_and_back);
    for (std::uint64_t round = 10; round < 50; round += 10) {
      upload(group, word(0), {round + group.rank()});
      replay.run();
      const std::vector<std::uint64_t> expected = {round + group.rank(), round + peer, round + group.rank()};
      EXPECT_EQ(download(group, memory.local().first(3)), expected);
    }
  });
}

TEST_P(Graphs, ReplaysOfDifferentCallsAreAMismatch) {
  run(2, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, std::vector<float>(13));
    const std::array replays = {capture_sum(group, data.span().first(11)), capture_sum(group, data)};
    rank.meet();
    EXPECT_TRUE(throws<Mismatch>([&] { replays[group.rank()].run(); }, {"rank 0", "rank 1", "11", "13"}));
  });
}

TEST_P(Graphs, ALoopThatOnlyReplaysLearnsOfATimeout) {
  shorten_timeout();
  launch(2, [](Rank& rank) {
    std::atomic<bool> called = false;
    rank.options().on_failure = [&](const Error&) { called = true; };
    Group group = rank.join();
    const DeviceArray<float> data(group, {0});
    const Replay replay = capture_sum(group, data);
    for (int i = 0; i < (group.rank() == 0 ? 10 : 5); ++i) replay.launch();
    EXPECT_TRUE(eventually([&] { return called && !group.status().ok(); }));
    EXPECT_TRUE(throws<Timeout>([&] { replay.finish(); }, {"rank 1"}));
  });
}

TEST_P(Graphs, RanksThatReplayedUnevenlyCanStillMeetOnTheHost) {
  run(2, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, {1});
    group.all_reduce(data, data);
    std::optional<Replay> replay;
    if (group.rank() == 0) {
      replay.emplace(group,
                     [&](Stream stream) { group.all_reduce(data, data, Reduce::sum, {.stream = stream}); });
    }
    rank.meet();
    for (int i = 0; i < 3; ++i) {
      if (replay) {
        replay->run();
      } else {
        group.all_reduce(data, data);
      }
    }
    // A long wait on the host compares the ranks' calls.
    if (group.rank() == 0) linger();
    group.allocate_bytes(8);
    EXPECT_EQ(data.values()[0], 16);
  });
}

TEST_P(Graphs, AReplayBesideAnotherCallOfTheGroupIsAnError) {
  run(2, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, {1});
    const auto call = [&](Stream stream) { group.all_reduce(data, data, Reduce::sum, {.stream = stream}); };
    group.all_reduce(data, data);
    const Replay replay(group, call);
    rank.meet();
    if (group.rank() == 0) {
      call(group.stream());
      replay.launch();
      EXPECT_TRUE(throws<GroupFailure>([&] { replay.finish(); }, {"another call of the group was running"}));
    }
    rank.meet();
    EXPECT_FALSE(group.status().ok());
  });
}

TEST_P(Graphs, SynchronizeWaitsForACopyOnAnyStream) {
  run(2, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, {1});
    const DeviceArray<float> copy(group, {0});
    group.all_reduce(data, data);
    const Replay replay(
        group, [&](Stream stream) { group.all_reduce(data, data, Reduce::sum, {.stream = stream}); });
    rank.meet();
    if (group.rank() == 1) linger();
    replay.launch();
    group.copy(copy, data, replay.stream());
    group.synchronize();
    EXPECT_EQ(copy.values()[0], 4);
  });
}

}  // namespace
}  // namespace peerloom::test
