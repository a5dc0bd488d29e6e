// The same calls on ranks that pose as several hosts, and so go through the network.

#include <array>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "algorithms/catalog.hpp"
#include "api/internals.hpp"
#include "base/names.hpp"
#include "group/transport/far.hpp"
#include "support/fixture.hpp"
#include "support/pattern.hpp"
#include "support/replay.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(AcrossHosts, modes_across_hosts);
PEERLOOM_RANK_SUITE(CpuHosts, std::span(modes_across_hosts).first(1));
PEERLOOM_RANK_SUITE(GpuHosts, std::span(modes_across_hosts).subspan(1, 1));
PEERLOOM_RANK_SUITE(KilledOnAnotherHost,
                    std::array{Mode{Backend::cpu, true, true}, Mode{Backend::sycl, true, true}});

/// Sums across hosts round at each of them, so the data is such that nothing is rounded.
Call exact(Collective collective, std::size_t count, int root = 0) {
  return {.collective = collective, .count = count, .data = tune::Data::exact, .root = root};
}

TEST_P(AcrossHosts, EveryCollectiveIsExactOnAnyBuffers) {
  options().staging_bytes = mib;
  using Layouts = std::vector<std::vector<int>>;
  for (const std::vector<int>& layout : backend() == Backend::cpu
                                            ? Layouts{{1, 1}, {2, 2}, {1, 3}, {1, 1, 1}, {2, 1, 2}}
                                        : on_gpu() ? Layouts{{1, 1}, {2, 1, 2}}
                                                   : Layouts{{2, 1}}) {
    options().pose_hosts = layout;
    run(std::reduce(layout.begin(), layout.end()), [](Group& group) {
      Trial trial(group, 4 * mib);
      int turn = 0;
      for (const Collective collective : values_of<Collective>()) {
        for (const std::size_t count : {0, 1, 300, 5'000, 200'003}) {
          Call call = exact(collective, count, group.size() - 1).in(memories.at(++turn % 2));
          call.in_place = turn % 3 == 0;
          if (turn % 7 == group.rank()) linger(std::chrono::milliseconds(3));
          EXPECT_TRUE(trial.run(call)) << "on " << group.host(group.size() - 1) + 1 << " hosts";
        }
      }
    });
  }
}

TEST_P(CpuHosts, RunEveryAlgorithmThatTouchesNoPeersBuffers) {
  options().staging_bytes = mib;
  run(4, [](Group& group) {
    Trial trial(group, 4 * mib);
    for (const algorithms::Algorithm& algorithm : algorithms::catalog()) {
      for (const std::size_t count : {7, 100'003}) {
        Call call = exact(algorithm.collective, count, 1).in(Memory::symmetric);
        call.algorithm = algorithm.name;
        if (algorithm.needs_symmetric) {
          EXPECT_TRUE(throws<InvalidArgument>([&] { trial.run(call); }, {"one host"}));
        } else {
          EXPECT_TRUE(trial.run(call));
        }
      }
    }
  });
}

TEST_P(AcrossHosts, AllRanksGetTheSameBitsOfASumThatRounds) {
  run(3, [](Group& group) {
    for (const std::size_t count : {100, 100'000}) {
      std::vector<float> values(count);
      tune::fill(values, count, group.rank(), 0, tune::Data::moderate);
      const DeviceArray<float> data(group, values);
      const DeviceArray<float> all(group, std::vector<float>(3 * count));
      group.all_reduce(data, data, Reduce::sum, {.factor = 0.3 + group.rank()});
      group.all_gather(data, all);
      const std::vector<float> own = data.values();
      const std::vector<float> found = all.values();
      for (std::size_t rank = 0; rank < 3; ++rank)
        EXPECT_TRUE(std::ranges::equal(own, std::span(found).subspan(rank * count, count)));
      double expected = 0;
      for (int rank = 0; rank < 3; ++rank) {
        tune::fill(values, count, rank, 0, tune::Data::moderate);
        expected += (0.3 + rank) * values.back();
      }
      EXPECT_NEAR(own.back(), expected, 1e-5);
    }
  });
}

TEST_P(AcrossHosts, PutsGetsAndSignalsNeedNoCallOfThePeers) {
  run(2, [](Group& group, Rank& rank) {
    constexpr std::size_t count = 700'001;
    const Symmetric<std::uint32_t> data = group.allocate<std::uint32_t>(count);
    const Symmetric<std::uint64_t> word = group.allocate<std::uint64_t>(1);
    if (group.rank() == 1) {
      rank.await(Event::done);
      group.wait_signal(word.local().data(), Compare::equal, 47);
      EXPECT_TRUE(download(group, data.local()) == pattern(count, count));
      return;
    }
    for (const std::size_t length : {std::size_t{0}, std::size_t{1}, std::size_t{20'000}, count}) {
      const DeviceArray<std::uint32_t> given(group, pattern(length, length));
      const DeviceArray<std::uint32_t> back(group, pattern(0, length));
      group.put_signal(data.local().last(length), given, word.local().data(), Signal::set, 40, 1);
      group.get(back, data.local().last(length), 1);
      EXPECT_TRUE(back.values() == given.values()) << length;
    }
    group.signal(word.local().data(), Signal::add, 7, 1);
    EXPECT_TRUE(download(group, data.local()) == std::vector<std::uint32_t>(count));
    rank.post(Event::done);
  });
}

TEST_P(AcrossHosts, ASenderThatOutrunsTheNetworkLosesNothing) {
  // Each block has errands of its own, more of them together than the queue has room for.
  options().max_blocks = 32;
  run(2, [](Group& group) {
    const DeviceArray<std::uint32_t> data(group, pattern(static_cast<std::uint64_t>(group.rank()), 4 * mib));
    const Symmetric<std::uint64_t> word = group.allocate<std::uint64_t>(1);
    for (int i = 0; i < 200; ++i)
      group.signal(word.local().data(), Signal::add, 1, 1 - group.rank(), group.stream());
    group.all_reduce(data, data, Reduce::sum, {.stream = group.stream()});
    group.wait_signal(word.local().data(), Compare::equal, 200);
    std::vector<std::uint32_t> expected = pattern(0, data.size());
    std::ranges::transform(expected, pattern(1, data.size()), expected.begin(), std::plus());
    EXPECT_TRUE(data.values() == expected);
  });
}

TEST_P(AcrossHosts, OnlyAPeerOfTheSameHostHasAPointer) {
  run(3, [](Group& group) {
    const Symmetric<float> data = group.allocate<float>(1);
    for (int peer = 0; peer < 3; ++peer) {
      EXPECT_EQ(group.host(peer), peer / 2);
      if (group.host(peer) == group.host(group.rank())) {
        EXPECT_NE(data.peer(peer).data(), nullptr);
      } else {
        EXPECT_TRUE(throws<InvalidArgument>([&] { data.peer(peer); }, {"another host", "put"}));
      }
    }
  });
}

TEST_P(AcrossHosts, AWindowOutlastsItsOwnersHandleAndGroupWhileAPeerHoldsIt) {
  launch(2, [](Rank& rank) {
    Group group = rank.join();
    Symmetric<std::uint32_t> data = group.allocate<std::uint32_t>(5'000);
    upload(group, data.local(), pattern(static_cast<std::uint64_t>(group.rank()), 5'000));
    group.barrier();
    if (group.rank() == 1) {
      data = {};
      group.close();
      return rank.post(Event::done);
    }
    rank.await(Event::done);
    linger();
    const DeviceArray<std::uint32_t> found(group, pattern(0, 5'000));
    group.get(found, data.local(), 1);
    EXPECT_TRUE(found.values() == pattern(1, 5'000));
    EXPECT_TRUE(throws<PeerLost>([&] { group.barrier(); }, {"rank 1 closed"}));
  });
}

TEST_P(CpuHosts, ABarrierHoldsAllRanksUntilTheLastHasWritten) {
  options().pose_hosts = {2, 1, 3};
  run(6, [](Group& group) {
    const Symmetric<int> turns = group.allocate<int>(6);
    for (int late = 0; late < 6; ++late) {
      const std::array value{late + 1};
      if (late == group.rank()) {
        linger();
        for (int peer = 0; peer < 6; ++peer)
          group.put(turns.local().subspan(late, 1), std::span<const int>(value), peer);
      }
      group.barrier();
      EXPECT_EQ(turns.local()[late], late + 1);
    }
  });
}

TEST_P(CpuHosts, ReleaseWindowsForEachOther) {
  run(3, [](Group& group) {
    // A key is free again once all hosts have released its window.
    for (int i = 0; i < 30; ++i) {
      const Window window = group.allocate_bytes(8);
      ASSERT_LT(group::Far::of(Internals::engine(group).allocate(8)->peers[group.rank() == 2 ? 0 : 2]).key,
                12);
    }
  });
}

TEST_P(AcrossHosts, AMismatchShowsBothCalls) {
  run(3, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, std::vector<float>(13));
    group.all_reduce(data, data);
    rank.meet();
    const auto part = data.span().first(group.rank() == 2 ? 11 : 13);
    EXPECT_TRUE(throws<Mismatch>([&] { group.all_reduce(part, part); }, {"count 13", "rank 2", "count 11"}));
  });
}

TEST_P(AcrossHosts, SubgroupsSpanHostsOrLieWithinOne) {
  run(backend() == Backend::sycl ? 3 : 4, [](Group& group) {
    Group within = group.split(group.host(group.rank())).value();
    Group across = group.split(group.rank() % 2).value();
    EXPECT_EQ(within.host(within.size() - 1), 0);
    EXPECT_EQ(across.host(across.size() - 1), across.size() - 1);
    EXPECT_EQ(sum_over(across, sum_over(within, 1)), group.size() == 4 ? 4 : 3 - group.rank() % 2);
  });
}

TEST_P(GpuHosts, ReplayGraphsAcrossTheCountersWrap) {
  run(3, [](Group& group) {
    Trial trial(group, 4 * mib);
    for (const std::size_t count : {100, 300'007}) {
      EXPECT_TRUE(trial.run(exact(Collective::all_reduce, count)));
      const Replay replay(group, [&](Stream stream) { trial.call(stream); });
      if (count == 100) Internals::engine(group).skip_to_call(std::numeric_limits<std::uint32_t>::max() - 3);
      for (int i = 0; i < 8; ++i) {
        trial.prepare(exact(Collective::all_reduce, count));
        replay.run();
        EXPECT_TRUE(trial.check());
      }
    }
  });
}

TEST_P(KilledOnAnotherHost, IsNamedAmidLargeCalls) {
  run(3, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, std::vector<float>(2 * mib));
    group.all_reduce(data, data);
    rank.meet();
    if (group.rank() == 2) rank.die();
    EXPECT_TRUE(throws<PeerLost>([&] { group.all_reduce(data, data); }, {"rank 2"}));
    EXPECT_LT(rank.seconds_since(Event::death), 1.0);
  });
}

}  // namespace
}  // namespace peerloom::test
