#include <dlfcn.h>

#include <filesystem>
#include <future>
#include <thread>

#include "nccl/ranks.hpp"
#include "support/scoped_variable.hpp"

namespace peerloom::nccl::test {
namespace {

using namespace std::chrono_literals;

constexpr Config non_blocking{sizeof(Config), config_magic, version, 0, undefined, undefined, undefined};

Result state_of(Comm comm) {
  Result state{};
  EXPECT_EQ(ncclCommGetAsyncError(comm, &state), ok);
  return state;
}

std::pair<int, int> place_in(Comm comm) {
  std::pair place(-1, -1);
  EXPECT_EQ(ncclCommUserRank(comm, &place.first), ok);
  EXPECT_EQ(ncclCommCount(comm, &place.second), ok);
  return place;
}

TEST_P(Nccl, OneThreadMakesAndSplitsAllRanksInGroups) {
  std::array<Id, 2> ids;
  for (Id& id : ids) ncclGetUniqueId(&id);
  std::array<Comm, 3> comms{};
  std::array<Comm, 3> parts{};
  ncclGroupStart();
  for (int rank = 0; rank < 3; ++rank)
    EXPECT_EQ(ncclCommInitRankScalable(&comms[rank], 3, rank, 2, ids.data(), nullptr), ok);
  ASSERT_EQ(ncclGroupEnd(), ok);
  ncclGroupStart();
  for (int rank = 0; rank < 3; ++rank)
    EXPECT_EQ(ncclCommSplit(comms[rank], rank == 1 ? no_color : 4, -rank, &parts[rank], nullptr), ok);
  ASSERT_EQ(ncclGroupEnd(), ok);
  EXPECT_EQ(place_in(comms[1]), std::pair(1, 3));
  EXPECT_EQ(place_in(parts[0]), std::pair(1, 2));
  EXPECT_EQ(parts[1], nullptr);
  ncclGroupStart();
  for (int rank = 0; rank < 3; ++rank) {
    EXPECT_EQ(ncclCommDestroy(parts[rank]), ok);
    EXPECT_EQ(ncclCommDestroy(comms[rank]), ok);
  }
  EXPECT_EQ(ncclGroupEnd(), ok);
  EXPECT_EQ(ncclCommDestroy(comms[0]), Result::invalid_argument);
  EXPECT_THAT(ncclGetLastError(nullptr), says("has been destroyed"));
}

TEST_P(Nccl, ShrinksAndWithItsFlagEndsWhatWaitsForTheExcluded) {
  for (const int flags : {0, shrink_abort}) {
    const std::vector<Rank> ranks = init_all(3);
    std::array<Comm, 2> rest{};
    const int excluded = 1;
    EXPECT_EQ(ncclCommShrink(ranks[1].comm, &excluded, 1, rest.data(), nullptr, flags),
              Result::invalid_argument);
    EXPECT_EQ(state_of(ranks[1].comm), ok);
    ncclGroupStart();
    for (int i = 0; i < 2; ++i)
      EXPECT_EQ(ncclCommShrink(ranks[2 * i].comm, &excluded, 1, &rest[i], nullptr, flags), ok);
    ASSERT_EQ(ncclGroupEnd(), ok) << ncclGetLastError(nullptr);
    EXPECT_EQ(state_of(ranks[1].comm) == ok, flags == 0);
    EXPECT_EQ(place_in(rest[1]), std::pair(1, 2));
    const std::array<Array<int>, 2> data{{{1}, {2}}};
    ncclGroupStart();
    for (int i = 0; i < 2; ++i)
      ncclAllReduce(data[i].at(), data[i].at(), 1, Type::int32, Op::sum, rest[i], ranks[2 * i].stream);
    ASSERT_EQ(ncclGroupEnd(), ok);
    for (Comm comm : rest) EXPECT_EQ(ncclCommDestroy(comm), ok);
    EXPECT_EQ(data[0].values(), std::vector{3});
    EXPECT_EQ(ncclCommAbort(ranks[1].comm), ok);
    for (const int rank : {0, 2}) EXPECT_EQ(ncclCommDestroy(ranks[rank].comm), ok);
  }
}

TEST_P(Nccl, ANonBlockingStartIsInProgressUntilAllHaveCome) {
  Id id;
  ncclGetUniqueId(&id);
  std::array<Comm, 2> comms{};
  EXPECT_EQ(ncclCommInitRankConfig(comms.data(), 2, id, 0, &non_blocking), Result::in_progress);
  EXPECT_EQ(state_of(comms[0]), Result::in_progress);
  EXPECT_EQ(ncclCommInitRank(&comms[1], 2, id, 1), ok);
  while (state_of(comms[0]) == Result::in_progress) std::this_thread::sleep_for(1ms);
  EXPECT_EQ(state_of(comms[0]), ok);
  for (Comm comm : comms) EXPECT_EQ(ncclCommDestroy(comm), ok);
}

TEST_P(Nccl, AGroupWithANonBlockingStartIsInProgress) {
  Id id;
  ncclGetUniqueId(&id);
  Comm comm = nullptr;
  ncclGroupStart();
  EXPECT_EQ(ncclCommInitRankConfig(&comm, 1, id, 0, &non_blocking), ok);
  EXPECT_EQ(ncclGroupEnd(), Result::in_progress);
  while (state_of(comm) == Result::in_progress) std::this_thread::sleep_for(1ms);
  EXPECT_EQ(ncclCommDestroy(comm), ok);
}

TEST_P(Nccl, AGroupDestroysAllItsCommunicatorsEvenIfOneFails) {
  const std::vector<Rank> ranks = init_all(2);
  ncclGroupStart();
  for (const int rank : {0, 0, 1}) EXPECT_EQ(ncclCommDestroy(ranks[rank].comm), ok);
  EXPECT_EQ(ncclGroupEnd(), Result::invalid_argument);
  int size = 0;
  EXPECT_EQ(ncclCommCount(ranks[1].comm, &size), Result::invalid_argument);
}

TEST_P(Nccl, AStartCanBeAbortedOrTimeOut) {
  const peerloom::test::ScopedVariable timeout("PEERLOOM_TIMEOUT", "0.2");
  Id id;
  Comm comm = nullptr;
  ncclGetUniqueId(&id);
  EXPECT_EQ(ncclCommInitRankConfig(&comm, 2, id, 0, &non_blocking), Result::in_progress);
  EXPECT_EQ(ncclCommAbort(comm), ok);
  ncclGetUniqueId(&id);
  EXPECT_EQ(ncclCommInitRank(&comm, 2, id, 0), Result::remote_error);
  EXPECT_THAT(ncclGetLastError(nullptr), says("rank 1"));
  EXPECT_EQ(comm, nullptr);
}

TEST_P(Nccl, ABadStartIsRefused) {
  Id id;
  Comm comm = nullptr;
  EXPECT_EQ(ncclCommInitRank(&comm, 1, id, 0), Result::invalid_argument);
  ncclGetUniqueId(&id);
  const Config blank{};
  for (const Result result :
       {ncclCommInitRank(nullptr, 1, id, 0), ncclCommInitRank(&comm, 0, id, 0),
        ncclCommInitRank(&comm, 65, id, 0), ncclCommInitRank(&comm, 2, id, 2),
        ncclCommInitRankConfig(&comm, 1, id, 0, &blank), ncclCommInitAll(&comm, 0, nullptr),
        ncclCommInitRankScalable(&comm, 1, 0, 1, nullptr, nullptr)}) {
    EXPECT_EQ(result, Result::invalid_argument);
  }
}

TEST_P(Nccl, AbortEndsPendingWorkAndTellsThePeers) {
  const std::vector<Rank> ranks = init_all(2);
  const Array<int> data{0};
  std::promise<void> started;
  auto receiving = std::async(std::launch::async, [&] {
    started.set_value();
    return ncclRecv(data.at(), 1, Type::int32, 1, ranks[0].comm, ranks[0].stream);
  });
  started.get_future().wait();
  // On the CPU the call itself waits.
  const bool enqueued = receiving.wait_for(500ms) == std::future_status::ready;
  EXPECT_EQ(enqueued, backend == Backend::cuda);
  EXPECT_EQ(ncclCommAbort(ranks[0].comm), ok);
  EXPECT_EQ(receiving.get(), enqueued ? ok : Result::remote_error);
  EXPECT_EQ(state_of(ranks[1].comm), Result::remote_error);
  EXPECT_THAT(ncclGetLastError(ranks[1].comm), says("rank 0 aborted"));
  EXPECT_EQ(ncclCommAbort(ranks[1].comm), ok);
}

TEST_P(Nccl, AMismatchShowsBothCalls) {
  run(2, [](const Rank& self) {
    const Array<int> data{1, 2};
    ncclAllReduce(data.at(), data.at(), 1 + self.rank, Type::int32, Op::sum, self.comm, self.stream);
    EXPECT_EQ(self.wait(), Result::invalid_usage);
    EXPECT_EQ(state_of(self.comm), Result::invalid_usage);
    EXPECT_THAT(ncclGetLastError(self.comm), testing::AllOf(says("count 1"), says("count 2")));
  });
}

TEST_P(Nccl, ATimeoutShowsARankThatWaitsInAnotherCommunicator) {
  const peerloom::test::ScopedVariable timeout("PEERLOOM_TIMEOUT", backend == Backend::cpu ? "1" : "4");
  run(2, [](const Rank& self) {
    Rank other{self.rank, nullptr, stream_number(self.rank + 2)};
    ASSERT_EQ(ncclCommSplit(self.comm, 0, self.rank, &other.comm, nullptr), ok);
    const Array<int> data{1};
    const auto sum = [&](const Rank& on) {
      ncclAllReduce(data.at(), data.at(), 1, Type::int32, Op::sum, on.comm, on.stream);
      return on.wait();
    };
    ASSERT_EQ(sum(self), ok);
    ASSERT_EQ(sum(other), ok);
    if (self.rank == 1) std::this_thread::sleep_for(500ms);
    EXPECT_EQ(sum(self.rank == 0 ? self : other), Result::remote_error);
    if (self.rank == 0) {
      EXPECT_THAT(ncclGetLastError(self.comm), says("of another group, waiting for rank 0"));
    }
    ncclCommAbort(other.comm);
  });
}

TEST_P(Nccl, RunsAcrossHosts) {
  const peerloom::test::ScopedVariable hosts("PEERLOOM_POSE_HOSTS", "1");
  run(2, [](const Rank& self) {
    const Array<int> data{self.rank + 1};
    EXPECT_EQ(ncclAllReduce(data.at(), data.at(), 1, Type::int32, Op::sum, self.comm, self.stream), ok);
    ASSERT_EQ(self.wait(), ok);
    EXPECT_THAT(data.values(), testing::ElementsAre(3));
  });
}

TEST_P(Nccl, TooMuchMemoryIsAnErrorAndWhatIsFreedComesBack) {
  void* memory = nullptr;
  EXPECT_EQ(ncclMemAlloc(&memory, std::size_t{1} << 55), Result::system_error);
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto use = [](int windows) {
    Comm comm = init_all(1)[0].comm;
    for (int i = 0; i < windows; ++i) {
      const Array<int> data{1};
      void* window = nullptr;
      ASSERT_EQ(ncclCommWindowRegister(comm, data.at(), sizeof(int), &window, symmetric_window), ok);
      ASSERT_EQ(ncclCommWindowDeregister(comm, window), ok);
    }
    EXPECT_EQ(ncclCommDestroy(comm), ok);
  };
  // The descriptors tell only on the CPU, where each allocation holds one.
  use(1);
  const auto before = descriptors();
  use(backend == Backend::cpu ? 10'000 : 200);
  // On the CPU, more than the 256 that must end before a communicator's object serves again.
  for (int i = 0; i < (backend == Backend::cpu ? 300 : 20); ++i) use(1);
  EXPECT_LE(descriptors(), before + 8);
}

TEST(NcclLayer, SaysWhatItDoesNotSupport) {
  EXPECT_EQ(ncclDevCommCreate(), Result::invalid_usage);
  EXPECT_THAT(ncclGetLastError(nullptr),
              says("ncclDevCommCreate: Peerloom does not support NCCL's device API"));
  ncclGroupStart();
  EXPECT_EQ(ncclPutSignal(), Result::invalid_usage);
  EXPECT_EQ(ncclGroupEnd(), Result::invalid_usage);
  ncclGroupStart();
  EXPECT_EQ(ncclGroupSimulateEnd(), Result::invalid_usage);
  EXPECT_EQ(ncclGroupEnd(), Result::invalid_usage);
}

TEST(NcclLayer, HasTheNamesForProfilers) {
  EXPECT_EQ(::dlsym(RTLD_DEFAULT, "pncclAllReduce"), reinterpret_cast<void*>(&ncclAllReduce));
}

}  // namespace
}  // namespace peerloom::nccl::test
