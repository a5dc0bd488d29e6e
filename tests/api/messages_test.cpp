// Send and receive.

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "support/fixture.hpp"
#include "support/pattern.hpp"
#include "support/replay.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Messages, usual_modes);
PEERLOOM_ALSO_ACROSS_HOSTS(Messages, modes_across_hosts);
PEERLOOM_RANK_SUITE(AMessage, all_modes);
PEERLOOM_ALSO_ACROSS_HOSTS(AMessage, modes_across_hosts);
PEERLOOM_RANK_SUITE(MessageToAKilledRank, process_modes);
PEERLOOM_RANK_SUITE(MessageGraphs, std::array{cuda_threads});

using Bytes = std::span<std::uint8_t>;

std::vector<std::uint8_t> bytes(std::uint64_t seed, std::size_t count) {
  return pattern<std::uint8_t>(seed, count);
}

/// Each rank sends each rank, itself too, `per_pair` messages in one batch.
class Batch {
 public:
  Batch(Group& group, int per_pair, std::size_t longest)
      : group_(&group),
        capacity_(longest * static_cast<std::size_t>(per_pair * group.size())),
        given_(group, capacity_),
        taken_(group, capacity_) {
    for (int turn = 0; turn < per_pair; ++turn) {
      for (int peer = 0; peer < group.size(); ++peer) {
        const auto length = [&](int from, int to) {
          return scramble(name(from, to, turn)) % longest >> 5 * (turn % 3);
        };
        const std::size_t start = sends_.size() * longest;
        const Memory memory = memories.at(static_cast<std::size_t>(turn + peer) % 2);
        sends_.push_back({given_.in(memory).subspan(start, length(group.rank(), peer)), peer});
        receives_.push_back({taken_.in(memory).subspan(start, length(peer, group.rank())), peer});
      }
    }
  }

  void fill() {
    ++seed_;
    for (std::size_t i = 0; i < sends_.size(); ++i) {
      const ConstView data = sends_[i].data;
      group_->copy({const_cast<void*>(data.data), data.count, data.type},
                   bytes(seed_ + name(group_->rank(), sends_[i].peer, turn_of(i)), data.count));
    }
  }
  void call(std::optional<Stream> stream = {}) const { group_->send_receive(sends_, receives_, stream); }
  std::size_t wrong() const {
    std::size_t count = 0;
    for (std::size_t i = 0; i < receives_.size(); ++i) {
      std::vector<std::uint8_t> found(receives_[i].data.count);
      group_->copy(found, receives_[i].data);
      count +=
          found != bytes(seed_ + name(receives_[i].peer, group_->rank(), turn_of(i)), found.size()) ? 1 : 0;
    }
    return count;
  }

 private:
  static std::uint64_t name(int from, int to, int turn) {
    return static_cast<std::uint64_t>((turn * 64 + from) * 64 + to) << 8;
  }
  int turn_of(std::size_t message) const { return static_cast<int>(message) / group_->size(); }

  Group* group_;
  std::size_t capacity_;
  Memories<std::uint8_t> given_;
  Memories<std::uint8_t> taken_;
  std::vector<Send> sends_;
  std::vector<Receive> receives_;
  std::uint64_t seed_ = 0;
};

TEST_P(AMessage, OfAnyLengthArrivesWholeWhileOtherRanksDoNothing) {
  options().staging_bytes = mib;
  run(3, [](Group& group) {
    const Memories<std::uint8_t> memory(group, 2 * mib);
    if (group.rank() == 1) return;
    std::uint64_t seed = 0;
    for (const std::size_t count : {0, 1, 32, 33, 4'096, 16'385, 65'536, 1'000'003}) {
      for (const Memory kind : memories) {
        // Which rank sends, the offsets and the receiver's kind of memory all change.
        const bool sends = (++seed / 3 % 2 == 0) == (group.rank() == 0);
        const Bytes whole = memory.in(sends ? kind : memories.at(seed / 2 % 2)).first(count + 40);
        const std::size_t offset = sends ? seed % 5 : seed % 3;
        std::vector<std::uint8_t> expected(whole.size(), 9);
        if (!sends) upload(group, whole, expected);
        std::ranges::copy(bytes(seed, count), expected.begin() + static_cast<std::ptrdiff_t>(offset));
        if (sends) {
          upload(group, whole, expected);
          group.send(whole.subspan(offset, count), 2 - group.rank());
        } else {
          group.receive(whole.subspan(offset, count), 2 - group.rank());
        }
        EXPECT_TRUE(download(group, whole) == expected) << count << " bytes";
      }
    }
  });
}

TEST_P(Messages, KeepTheirOrderWhenTheSenderRunsAhead) {
  run(2, [](Group& group) {
    const std::vector<std::uint32_t> values = pattern(1, 500);
    const DeviceArray<std::uint32_t> data(group, group.rank() == 0 ? values : pattern(2, 500));
    for (std::size_t i = 0; i < data.size(); ++i) {
      if (group.rank() == 0) group.send(data.span().subspan(i, 1), 1, group.stream());
      if (group.rank() == 1 && i % 200 == 0) linger(std::chrono::milliseconds(10));
      if (group.rank() == 1) group.receive(data.span().subspan(i, 1), 0, group.stream());
    }
    group.synchronize();
    EXPECT_EQ(data.values(), values);
  });
}

TEST_P(Messages, LetAllRanksSendFirstInABatch) {
  options().staging_bytes = mib;
  for (const int size : {1, 2, 5}) {
    run(size, [](Group& group) {
      Batch batch(group, 6, 400'001);
      for (int turn = 0; turn < 3; ++turn) {
        batch.fill();
        if (turn == group.rank()) linger(std::chrono::milliseconds(5));
        batch.call();
        EXPECT_EQ(batch.wrong(), 0);
        EXPECT_EQ(sum_over(group, 1), group.size());
      }
    });
  }
}

TEST_P(Messages, NeedNoBlockForEachPeer) {
  options().max_blocks = 1;
  run(across_hosts()                           ? 6
      : runs_kernels() || GetParam().processes ? 16
                                               : 64,
      [](Group& group) {
        Batch batch(group, 2, 20'000);
        batch.fill();
        batch.call();
        EXPECT_EQ(batch.wrong(), 0);
      });
}

TEST_P(Messages, OfABatchMayBeReceivedOneByOneInAnotherOrder) {
  options().staging_bytes = mib;
  run(3, [](Group& group, Rank& rank) {
    const DeviceArray<std::uint8_t> data(group, bytes(static_cast<std::uint64_t>(group.rank()), 2 * mib));
    if (group.rank() == 0) {
      group.send_receive(std::array{Send{data, 1}, Send{data, 2}}, {});
      return;
    }
    if (group.rank() == 1) rank.await(Event::done);
    group.receive(data, 0);
    rank.post(Event::done);
    EXPECT_TRUE(data.values() == bytes(0, data.size()));
  });
}

TEST_P(Messages, ThatDifferInCountOrTypeShowBothCalls) {
  struct Ends {
    std::size_t sent;
    std::size_t expected;
    DataType type;
  };
  for (const Ends ends : {Ends{11, 13, DataType::uint32}, Ends{0, 300'000, DataType::uint32},
                          Ends{300'000, 299'999, DataType::uint32}, Ends{11, 11, DataType::float32}}) {
    run(2, [&](Group& group) {
      const Symmetric<std::uint32_t> data = group.allocate<std::uint32_t>(300'000);
      EXPECT_TRUE(throws<Mismatch>(
          [&] {
            if (group.rank() == 1) return group.receive({data.local().data(), ends.expected, ends.type}, 0);
            group.send(data.local().first(ends.sent), 1);
            eventually([&] { return !group.status().ok(); });
            group.synchronize();
          },
          {"rank 0 called send(count " + std::to_string(ends.sent) + ", uint32, to rank 1)",
           "rank 1 called receive(count " + std::to_string(ends.expected)}));
    });
  }
}

TEST_P(Messages, ThatNobodyReceivesFailWhoeverClosesLater) {
  for (const bool receiver_first : {false, true}) {
    launch(2, [&](Rank& rank) {
      Group group = rank.join();
      const DeviceArray<float> data(group, {1});
      if ((rank.number() == 1) != receiver_first) rank.await(Event::done);
      if (rank.number() == 0) group.send(data, 1);
      if (rank.posted(Event::done)) {
        EXPECT_TRUE(throws<Mismatch>([&] { group.close(); }, {"rank 0 called send 1 times", "received 0"}));
      }
      group.close();
      rank.post(Event::done);
    });
  }
}

TEST_P(Messages, FromARankThatHasClosedStillArriveButNoMoreDo) {
  run(2, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, {static_cast<float>(group.rank())});
    if (group.rank() == 1) return group.send(data, 0);
    rank.await_end(1);
    group.receive(data, 1);
    EXPECT_EQ(data.values()[0], 1);
    EXPECT_TRUE(throws<PeerLost>([&] { group.receive(data, 1); }, {"rank 1 closed", "receive(count 1"}));
  });
}

TEST_P(Messages, ThatBothRanksSendFirstTimeOutWithAdvice) {
  options().staging_bytes = mib;
  shorten_timeout();
  run(2, [](Group& group) {
    const DeviceArray<std::uint8_t> data(group, std::vector<std::uint8_t>(mib));
    EXPECT_TRUE(
        throws<Timeout>([&] { group.send(data, 1 - group.rank()); }, {"send(count 1048576", "send_receive"}));
  });
}

TEST_P(Messages, AreEndedByAnAbort) {
  run(2, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, {1});
    rank.meet();
    if (group.rank() == 1) {
      linger();
      group.abort("enough");
    }
    EXPECT_TRUE(throws<Aborted>([&] { group.receive(data, 1 - group.rank()); }, {"enough"}));
  });
}

TEST_P(Messages, WithBadArgumentsAreRefusedBeforeAnyMoves) {
  run(2, [](Group& group) {
    const DeviceArray<std::uint8_t> data(group, bytes(1, 20));
    const Bytes a = data.span().first(8);
    const Bytes b = data.span().last(8);
    const auto refused = [&](const std::vector<Send>& sends, const std::vector<Receive>& receives,
                             const char* phrase) {
      return throws<InvalidArgument>([&] { group.send_receive(sends, receives); }, {"send_receive", phrase});
    };
    const int own = group.rank();
    const int peer = 1 - own;
    EXPECT_TRUE(refused({{a, peer}, {a, 2}}, {}, "no rank 2"));
    EXPECT_TRUE(refused({{a, peer}}, {{{nullptr, 3, DataType::int8}, peer}}, "null"));
    EXPECT_TRUE(refused({{a, own}}, {}, "pair up"));
    EXPECT_TRUE(refused({{a, own}}, {{b.first(7), own}}, "does not match"));
    EXPECT_TRUE(refused({{a, peer}}, {{a.last(1), peer}}, "overlaps"));
    EXPECT_TRUE(refused({{a, own}}, {{b, own}, {b.last(1), peer}}, "overlaps"));
    EXPECT_TRUE(refused(std::vector<Send>(4'097, {a, peer}), {}, "up to 4096"));
    group.send_receive({}, {});
    EXPECT_EQ(data.values(), bytes(1, 20));
  });
}

TEST_P(MessageToAKilledRank, IsAnErrorThatNamesIt) {
  run(3, [](Group& group, Rank& rank) {
    const Symmetric<float> data = group.allocate<float>(mib);
    rank.meet();
    if (group.rank() == 1) {
      linger();
      rank.die();
    }
    EXPECT_TRUE(throws<PeerLost>(
        [&] { group.rank() == 0 ? group.send(data.local(), 1) : group.receive(data.local(), 1); },
        {"rank 1"}));
    EXPECT_LT(rank.seconds_since(Event::death), 1.0);
  });
}

TEST_P(MessageGraphs, ReplayWithNewDataAmongOrdinaryCalls) {
  run(3, [](Group& group) {
    Batch batch(group, 7, 100'001);
    const Replay replay(group, [&](Stream stream) { batch.call(stream); });
    for (int turn = 0; turn < 6; ++turn) {
      batch.fill();
      (turn + group.rank()) % 3 == 0 ? batch.call() : replay.run();
      EXPECT_EQ(batch.wrong(), 0);
    }
  });
}

}  // namespace
}  // namespace peerloom::test
