// Put, get, signals and the barrier, each on the host and in stream order.

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Ring, all_modes);
PEERLOOM_RANK_SUITE(OneSided, wider_modes);

using Bytes = std::vector<std::uint8_t>;
using Words = std::vector<std::uint64_t>;

std::array<std::optional<Stream>, 2> without_and_with_a_stream(const Group& group) {
  return {std::nullopt, group.stream()};
}

Bytes bytes_of(int rank, std::size_t count) {
  Bytes bytes(count);
  for (std::size_t i = 0; i < count; ++i) bytes[i] = 1 + (i + 50 * rank) % 251;
  return bytes;
}

TEST_P(Ring, PassesDataRoundWithSignals) {
  run(3, [](Group& group) {
    const int next = (group.rank() + 1) % 3;
    for (const std::optional<Stream>& stream : without_and_with_a_stream(group)) {
      constexpr std::size_t count = 100'003;
      const Symmetric<std::uint8_t> slots = group.allocate<std::uint8_t>(4 * count);
      const Symmetric<std::uint64_t> arrived = group.allocate<std::uint64_t>(1);
      const DeviceArray<std::uint8_t> fetched(group, Bytes(count));
      const auto slot = [&](std::size_t hop) { return slots.local().subspan(hop * count, count); };
      upload(group, slot(0), bytes_of(group.rank(), count));
      for (std::size_t hop = 1; hop <= 3; ++hop) {
        group.put_signal(slot(hop), slot(hop - 1), arrived.local().data(), Signal::add, 1, next, stream);
        group.wait_signal(arrived.local().data(), Compare::greater_equal, hop, stream);
      }
      group.barrier(stream);
      group.get(fetched, slot(3), next, stream);
      group.synchronize();
      EXPECT_EQ(download(group, slot(3)), bytes_of(group.rank(), count));
      EXPECT_EQ(fetched.values(), bytes_of(next, count));
    }
  });
}

TEST_P(OneSided, PutAndGetMoveExactlyTheirBytes) {
  run(3, [](Group& group) {
    const int next = (group.rank() + 1) % 3;
    const int previous = (group.rank() + 2) % 3;
    for (const std::optional<Stream>& stream : without_and_with_a_stream(group)) {
      for (const std::size_t count : {0, 1, 17, 70'001}) {
        const Symmetric<std::uint8_t> target = group.allocate<std::uint8_t>(count + 8);
        const DeviceArray<std::uint8_t> source(group, bytes_of(group.rank(), count + 1));
        const DeviceArray<std::uint8_t> fetched(group, Bytes(count + 8));
        group.put(target.local().subspan(3, count), source.span().first(count), next, stream);
        group.barrier(stream);
        group.get(fetched.span().subspan(3, count), target.local().subspan(3, count), next, stream);
        group.synchronize();
        const auto framed = [&](int rank) {
          Bytes bytes = bytes_of(rank, count);
          bytes.insert(bytes.begin(), 3, 0);
          bytes.resize(count + 8);
          return bytes;
        };
        EXPECT_EQ(download(group, target.local()), framed(previous));
        EXPECT_EQ(fetched.values(), framed(group.rank()));
      }
    }
  });
}

TEST_P(OneSided, ARankMayBeItsOwnPeer) {
  run(1, [](Group& group) {
    const Symmetric<std::uint64_t> words = group.allocate<std::uint64_t>(4);
    const std::span<std::uint64_t> local = words.local();
    upload(group, local.first(1), {42});
    group.put_signal(local.subspan(1, 1), local.first(1), &local[3], Signal::set, 9, 0);
    group.wait_signal(&local[3], Compare::equal, 9);
    group.get(local.subspan(2, 1), local.subspan(1, 1), 0);
    EXPECT_EQ(download(group, local), (Words{42, 42, 42, 9}));
  });
}

TEST_P(OneSided, AdditionsFromEveryRankAllCount) {
  run(8, [](Group& group) {
    const Symmetric<std::uint64_t> word = group.allocate<std::uint64_t>(1);
    constexpr std::uint64_t step = (std::uint64_t{1} << 32) + 1;
    for (const std::optional<Stream>& stream : without_and_with_a_stream(group)) {
      for (int i = 0; i < 100; ++i) group.signal(word.local().data(), Signal::add, step, 0, stream);
    }
    group.barrier();
    EXPECT_EQ(download(group, word.peer(0)), Words{8 * 200 * step});
  });
}

struct Wait {
  Compare compare;
  /// Against 10, the first fails and the second passes.
  std::uint64_t before;
  std::uint64_t after;
};

TEST_P(OneSided, AWaitEndsOnlyWhenItsComparisonHolds) {
  constexpr std::uint64_t top_bit = std::uint64_t{1} << 63;
  const std::vector<Wait> waits = {{Compare::equal, top_bit + 10, 10},
                                   {Compare::not_equal, 10, 9},
                                   {Compare::greater, 10, top_bit + 20},
                                   {Compare::greater_equal, 9, 10},
                                   {Compare::less, 10, 9},
                                   {Compare::less_equal, top_bit + 20, 10}};
  run(2, [&](Group& group) {
    const Symmetric<std::uint64_t> words = group.allocate<std::uint64_t>(2);
    const std::span<std::uint64_t> word = words.local().first(1);
    const std::span<std::uint64_t> seen = words.local().last(1);
    for (const std::optional<Stream>& stream : without_and_with_a_stream(group)) {
      for (const Wait& wait : waits) {
        upload(group, word, {wait.before});
        group.barrier();
        if (group.rank() == 0) {
          linger(std::chrono::milliseconds(10));
          group.signal(word.data(), Signal::set, wait.after, 1, stream);
        } else {
          group.wait_signal(word.data(), wait.compare, 10, stream);
          group.copy(seen, word, stream);
          group.synchronize();
          EXPECT_EQ(download(group, seen), Words{wait.after});
        }
      }
    }
  });
}

TEST_P(OneSided, ASenderMayRunFarAheadOfItsReceiver) {
  run(2, [](Group& group, Rank& rank) {
    Words values(300);
    std::iota(values.begin(), values.end(), 1);
    const DeviceArray<std::uint64_t> source(group, values);
    const Symmetric<std::uint64_t> slots = group.allocate<std::uint64_t>(values.size());
    const Symmetric<std::uint64_t> sent = group.allocate<std::uint64_t>(1);
    if (group.rank() == 0) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        group.put(slots.local().subspan(i, 1), source.span().subspan(i, 1), 1, group.stream());
        group.signal(sent.local().data(), Signal::add, 1, 1, group.stream());
      }
      group.synchronize();
      rank.post(Event::done);
    } else {
      rank.await(Event::done);
      group.wait_signal(sent.local().data(), Compare::equal, values.size());
      EXPECT_EQ(download(group, slots.local()), values);
    }
    group.barrier();
  });
}

TEST_P(OneSided, ABarrierWaitsForTheLastOfOneToEightRanks) {
  for (int size = 1; size <= 8; ++size) {
    run(size, [](Group& group) {
      const auto ranks = static_cast<std::size_t>(group.size());
      const Symmetric<std::uint64_t> rounds = group.allocate<std::uint64_t>(ranks);
      for (std::uint64_t round = 1; round <= 2 * ranks; ++round) {
        const std::optional<Stream> stream = without_and_with_a_stream(group)[round > ranks ? 1 : 0];
        if (round % ranks == static_cast<std::size_t>(group.rank())) linger(std::chrono::milliseconds(3));
        for (int peer = 0; peer < group.size(); ++peer) {
          group.signal(&rounds.local()[group.rank()], Signal::set, round, peer, stream);
        }
        group.barrier(stream);
        group.synchronize();
        EXPECT_EQ(download(group, rounds.local()), Words(ranks, round));
        group.barrier();
      }
    });
  }
}

}  // namespace
}  // namespace peerloom::test
