#include <deque>
#include <random>
#include <thread>

#include "nccl/ranks.hpp"

namespace peerloom::nccl::test {
namespace {

using testing::ElementsAre;

constexpr Type int32 = Type::int32;

TEST_P(Nccl, EachCollectiveHasNcclsArgumentsAndItsRuleForInPlace) {
  run(2, [](const Rank& self) {
    const auto [me, comm, stream] = self;
    const Array<int> in{me + 1, 10 * (me + 1)};
    const Array<int> out(std::vector<int>(16));
    EXPECT_EQ(ncclAllReduce(in.at(), out.at(), 2, int32, Op::product, comm, stream), ok);
    EXPECT_EQ(ncclReduceScatter(in.at(), out.at(2), 1, int32, Op::sum, comm, stream), ok);
    EXPECT_EQ(ncclReduce(in.at(), me == 1 ? out.at(3) : nullptr, 1, int32, Op::max, 1, comm, stream), ok);
    EXPECT_EQ(ncclAllGather(in.at(1), out.at(4), 1, int32, comm, stream), ok);
    EXPECT_EQ(ncclAlltoAll(in.at(), out.at(6), 1, int32, comm, stream), ok);
    EXPECT_EQ(ncclBroadcast(me == 1 ? in.at() : nullptr, out.at(8), 2, int32, 1, comm, stream), ok);
    EXPECT_EQ(ncclGather(in.at(), out.at(10), 1, int32, 0, comm, stream), ok);
    EXPECT_EQ(ncclScatter(in.at(), out.at(12), 1, int32, 1, comm, stream), ok);
    EXPECT_EQ(ncclAllReduce(in.at(1), out.at(13), 1, int32, Op::average, comm, stream), ok);
    EXPECT_EQ(ncclAllReduceConfig(in.at(), out.at(14), 2, int32, Op::min, comm, stream, nullptr), ok);
    EXPECT_EQ(ncclAllReduce(nullptr, nullptr, 0, int32, Op::sum, comm, stream), ok);

    EXPECT_EQ(ncclReduceScatter(in.at(), in.at(me), 1, int32, Op::sum, comm, stream), ok);
    EXPECT_EQ(ncclAllGather(in.at(me), in.at(), 1, int32, comm, stream), ok);
    EXPECT_EQ(ncclBcast(in.at(), 2, int32, 0, comm, stream), ok);
    ASSERT_EQ(self.wait(), ok);
    const std::vector<int> first{2, 200, 3, 0, 10, 20, 1, 2, 2, 20, 1, 2, 2, 15, 1, 10};
    const std::vector<int> second{2, 200, 30, 2, 10, 20, 10, 20, 2, 20, 0, 0, 20, 15, 1, 10};
    EXPECT_EQ(out.values(), me == 0 ? first : second);
    EXPECT_THAT(in.values(), ElementsAre(3, 30));
  });
}

TEST_P(Nccl, APreMultipliedSumReadsAScalarOfEachType) {
  // -1.5, 2 and -3, or -2, 2 and -4.
  struct Case {
    Type type;
    std::uint64_t factor;
    std::uint64_t value;
    std::uint64_t product;
  };
  constexpr std::array cases{Case{Type::int8, 0xfe, 2, 0xfc},
                             Case{Type::uint8, 0xfe, 2, 0xfc},
                             Case{Type::int32, 0xffff'fffe, 2, 0xffff'fffc},
                             Case{Type::uint32, 0xffff'fffe, 2, 0xffff'fffc},
                             Case{Type::int64, ~1ULL, 2, ~3ULL},
                             Case{Type::uint64, ~1ULL, 2, ~3ULL},
                             Case{Type::float16, 0xbe00, 0x4000, 0xc200},
                             Case{Type::float16, 0x0001, 0x4000, 0x0002},
                             Case{Type::float32, 0xbfc0'0000, 0x4000'0000, 0xc040'0000},
                             Case{Type::float64, 0xbff8ULL << 48, 0x4000ULL << 48, 0xc008ULL << 48},
                             Case{Type::bfloat16, 0xbfc0, 0x4000, 0xc040},
                             Case{Type::float8_e4m3, 0xbc, 0x40, 0xc4},
                             Case{Type::float8_e5m2, 0xbe, 0x40, 0xc2}};
  run(1, [&](const Rank& self) {
    for (const Case& each : cases) {
      for (const Residence residence : {Residence::host, Residence::device}) {
        const Array<std::uint64_t> memory{each.value, each.factor};
        Op op{};
        ASSERT_EQ(ncclRedOpCreatePreMulSum(&op, residence == Residence::host ? &each.factor : memory.at(1),
                                           each.type, residence, self.comm),
                  ok);
        ncclGroupStart();
        EXPECT_EQ(ncclAllReduce(memory.at(), memory.at(), 1, each.type, op, self.comm, self.stream), ok);
        EXPECT_EQ(ncclRedOpDestroy(op, self.comm), ok);
        EXPECT_EQ(ncclGroupEnd(), ok);
        ASSERT_EQ(self.wait(), ok);
        EXPECT_EQ(memory.values()[0], each.product) << static_cast<int>(each.type);
        EXPECT_EQ(ncclRedOpDestroy(op, self.comm), Result::invalid_argument);
      }
    }
  });
}

TEST_P(Nccl, OneThreadDrivesAllRanksInNestedGroups) {
  const std::vector<Rank> ranks = init_all(3);
  std::deque<Array<int>> data;
  for (const Rank& rank : ranks) data.emplace_back(std::vector{rank.rank, rank.rank, -1});
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(ncclGroupStart(), ok);
    for (const auto [me, comm, stream] : ranks) {
      EXPECT_EQ(ncclGroupStart(), ok);
      EXPECT_EQ(ncclRecv(data[me].at(2), 1, int32, (me + 2) % 3, comm, stream), ok);
      EXPECT_EQ(ncclSend(data[me].at(1), 1, int32, (me + 1) % 3, comm, stream), ok);
      EXPECT_EQ(ncclAllReduce(data[me].at(), data[me].at(), 1, int32, Op::sum, comm, stream), ok);
      EXPECT_EQ(ncclGroupEnd(), ok);
    }
    EXPECT_EQ(ncclGroupEnd(), ok);
    for (const Rank& rank : ranks) ASSERT_EQ(rank.wait(), ok);
  }
  for (const Rank& rank : ranks) {
    EXPECT_THAT(data[rank.rank].values(), ElementsAre(9, rank.rank, (rank.rank + 2) % 3));
    EXPECT_EQ(ncclCommDestroy(rank.comm), ok);
  }
}

TEST_P(Nccl, MessagesMayBeReceivedWhereOthersAreSentFromOnAnyStreams) {
  constexpr std::size_t count = 1'000'003;
  run(2, [](const Rank& self) {
    const Array<int> data(std::vector(2 * count, self.rank));
    ncclGroupStart();
    for (int peer = 0; peer < 2; ++peer) {
      ncclSend(data.at(peer * count), count, int32, peer, self.comm, self.stream);
      ncclRecv(data.at(peer * count), count, int32, peer, self.comm, stream_number(self.rank + 2));
    }
    EXPECT_EQ(ncclGroupEnd(), ok);
    ASSERT_EQ(self.wait(), ok);
    std::vector<int> expected(count, 0);
    expected.resize(2 * count, 1);
    EXPECT_TRUE(data.values() == expected);
  });
}

TEST_P(Nccl, AGroupWhoseMessagesDoNotFitTogetherRunsNothing) {
  run(2, [](const Rank& self) {
    const Array<int> data{1, 1};
    const auto refusal_of = [&](int receives, int peer) {
      ncclGroupStart();
      ncclAllReduce(data.at(), data.at(), 1, int32, Op::sum, self.comm, self.stream);
      for (int i = 0; i < receives; ++i) ncclRecv(data.at(1), 1, int32, peer, self.comm, self.stream);
      return ncclGroupEnd();
    };
    EXPECT_EQ(refusal_of(1, self.rank), Result::invalid_argument);
    EXPECT_EQ(refusal_of(2, 1 - self.rank), Result::invalid_argument);
    ASSERT_EQ(self.wait(), ok);
    EXPECT_THAT(data.values(), ElementsAre(1, 1));
  });
}

TEST_P(Nccl, ASendNeedsNoGroup) {
  run(2, [](const Rank& self) {
    const Array<int> data{self.rank + 5};
    EXPECT_EQ(self.rank == 0 ? ncclSend(data.at(), 1, int32, 1, self.comm, self.stream)
                             : ncclRecv(data.at(), 1, int32, 0, self.comm, self.stream),
              ok);
    ASSERT_EQ(self.wait(), ok);
    EXPECT_THAT(data.values(), ElementsAre(5));
  });
}

TEST_P(Nccl, AWindowIsSymmetricOnlyIfAllRanksOfferItAlike) {
  constexpr std::size_t count = 1 << 20;
  for (const bool alike : {false, true}) {
    run(2, [&](const Rank& self) {
      const Array<int> registered(std::vector(count, 1));
      const Array<int> plain(std::vector(count, 1));
      void* window = nullptr;
      void* found = nullptr;
      ASSERT_EQ(ncclCommWindowRegister(self.comm, registered.at(), count * sizeof(int), &window,
                                       alike || self.rank == 0 ? symmetric_window : 0),
                ok);
      EXPECT_EQ(ncclWinGetUserPtr(self.comm, window, &found), ok);
      EXPECT_EQ(found, registered.at());
      ncclAllReduce(registered.at(), registered.at(), count, int32, Op::sum, self.comm, self.stream);
      ASSERT_EQ(self.wait(), ok);
      EXPECT_TRUE(registered.values() == std::vector(count, 2));
      // The no-copy path shows in that it cannot meet the staged one.
      int* const mixed = self.rank == 0 ? registered.at() : plain.at();
      ncclAllReduce(mixed, mixed, count, int32, Op::sum, self.comm, self.stream);
      EXPECT_EQ(self.wait(), alike ? Result::invalid_usage : ok);
      EXPECT_EQ(ncclCommWindowDeregister(self.comm, window), ok);
      EXPECT_EQ(ncclCommWindowDeregister(self.comm, window), Result::invalid_argument);
    });
  }
}

TEST_P(Nccl, BadArgumentsAreRefusedAndTheCommunicatorGoesOn) {
  run(1, [](const Rank& self) {
    const auto [me, comm, stream] = self;
    const Array<int> data{1, 2};
    int* const at = data.at();
    for (const Result result :
         {ncclAllReduce(nullptr, at, 1, int32, Op::sum, comm, stream),
          ncclAllReduce(at, nullptr, 1, int32, Op::sum, comm, stream),
          ncclAllReduce(at, at, 1, Type{12}, Op::sum, comm, stream),
          ncclAllReduce(at, at, 1, Type{-1}, Op::sum, comm, stream),
          ncclAllReduce(at, at, 1, int32, Op{5}, comm, stream),
          ncclAllReduce(at, at, 1, int32, Op{-1}, comm, stream),
          ncclAllReduce(at, at, 1, int32, Op::sum, nullptr, stream),
          ncclAllGather(at, at, ~std::size_t{0}, int32, comm, stream),
          ncclBcast(at, 1, int32, 1, comm, stream), ncclSend(nullptr, 1, int32, 0, comm, stream),
          ncclRecv(at, 1, int32, -1, comm, stream), ncclCommCount(comm, nullptr), ncclGetUniqueId(nullptr),
          ncclGetVersion(nullptr), ncclMemAlloc(nullptr, 1), ncclMemFree(at + 1),
          ncclCommRegister(comm, at, 4, nullptr), ncclCommGetAsyncError(comm, nullptr),
          ncclRedOpCreatePreMulSum(nullptr, at, int32, Residence::device, comm)}) {
      EXPECT_EQ(result, Result::invalid_argument);
    }
    EXPECT_EQ(ncclGroupEnd(), Result::invalid_usage);

    ncclGroupStart();
    EXPECT_EQ(ncclAllReduce(at, at + 1, 1, int32, Op::sum, comm, stream), ok);
    EXPECT_EQ(ncclBcast(at, 1, int32, 7, comm, stream), Result::invalid_argument);
    EXPECT_EQ(ncclGroupEnd(), Result::invalid_argument);
    EXPECT_THAT(ncclGetLastError(nullptr), says("no rank 7"));
    EXPECT_EQ(ncclAllReduce(at + 1, at, 1, int32, Op::sum, comm, stream), ok);
    ASSERT_EQ(self.wait(), ok);
    EXPECT_THAT(data.values(), ElementsAre(2, 2));
  });
}

TEST_P(Nccl, HalfPrecisionIsRoundedOnceAtAnyOddCountAndAnyBitsPass) {
  run(3, [](const Rank& self) {
    // Two bfloat16 a word. 256 + 1 + 1 would stay 256 if each sum were rounded.
    const std::uint32_t own = self.rank == 0 ? 0x4380'4380 : 0x3f80'3f80;
    for (const std::size_t count : {1, 1'000'003}) {
      const Array<std::uint32_t> data(std::vector(count / 2 + 1, own));
      EXPECT_EQ(ncclAllReduce(data.at(), data.at(), count, Type::bfloat16, Op::sum, self.comm, self.stream),
                ok);
      ASSERT_EQ(self.wait(), ok);
      std::vector<std::uint32_t> expected(count / 2, 0x4381'4381);
      expected.push_back((own & 0xffff'0000) | 0x4381);
      EXPECT_TRUE(data.values() == expected) << count;
    }
    const std::vector<std::uint32_t> bits{0x7f80'0001, 0xffff'ffff, 0x8000'0000, 1};
    const Array<std::uint32_t> data(self.rank == 0 ? bits : std::vector<std::uint32_t>(4));
    EXPECT_EQ(ncclBcast(data.at(), 4, Type::float32, 0, self.comm, self.stream), ok);
    ASSERT_EQ(self.wait(), ok);
    EXPECT_EQ(data.values(), bits);
  });
}

TEST_P(Nccl, RandomCallsStayExactWithRandomDelays) {
  run(3, [](const Rank& self) {
    constexpr std::array<std::size_t, 4> counts{1, 77, 5'000, 100'001};
    std::minstd_rand draws(1);
    std::minstd_rand delays(2 + self.rank);
    std::vector<int> values;
    std::vector<int> due;
    std::vector<std::pair<std::size_t, bool>> calls(60);
    for (auto& [count, sums] : calls) {
      count = counts.at(draws() % counts.size());
      sums = draws() % 2 == 0;
      for (std::size_t i = 0; i < count; ++i) {
        const auto base = static_cast<int>(values.size());
        values.push_back(base + self.rank);
        due.push_back(sums ? 3 * base + 3 : base + 2);
      }
    }
    const Array<int> data(values);
    int* at = data.at();
    for (const auto& [count, sums] : calls) {
      if (delays() % 8 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(delays() % 10));
      EXPECT_EQ(sums ? ncclAllReduce(at, at, count, int32, Op::sum, self.comm, self.stream)
                     : ncclBcast(at, count, int32, 2, self.comm, self.stream),
                ok);
      at += count;
    }
    ASSERT_EQ(self.wait(), ok);
    EXPECT_TRUE(data.values() == due);
  });
}

TEST_P(Nccl, AGroupKeepsTwoCommunicatorsAndStreamsApart) {
  run(2, [](const Rank& self) {
    Rank other{self.rank, nullptr, stream_number(self.rank + 2)};
    ASSERT_EQ(ncclCommSplit(self.comm, 0, self.rank, &other.comm, nullptr), ok);
    const Array<int> data{1, 100};
    for (int round = 0; round < 3; ++round) {
      ncclGroupStart();
      for (const int i : {self.rank, 1 - self.rank}) {
        const Rank& on = i == 0 ? self : other;
        ncclAllReduce(data.at(i), data.at(i), 1, int32, Op::sum, on.comm, on.stream);
      }
      EXPECT_EQ(ncclGroupEnd(), ok);
    }
    ASSERT_EQ(self.wait(), ok);
    ASSERT_EQ(other.wait(), ok);
    EXPECT_THAT(data.values(), ElementsAre(8, 800));
    EXPECT_EQ(ncclCommDestroy(other.comm), ok);
  });
}

}  // namespace
}  // namespace peerloom::nccl::test
