// A program that links a SHMEM library. Every PE runs every test, and heaps_test.py starts one job per suite.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "api/internals.hpp"
#include "group/environment.hpp"
#include "group/shmem/api.hpp"
#include "ops/engine.hpp"
#include "shmem/library.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

using Floats = std::vector<float>;

enum class Fault : std::uint8_t { none, no_room, death, no_mapping };
std::atomic<Fault> fault = Fault::none;
std::atomic<int> allocations = 0;

Options on_heap() { return {.backend = group::shmem::backend_of(own::heap()), .heap = own::heap()}; }
Group join() { return Group::from_environment(on_heap()); }

/// Memory of the program's own.
class Own {
 public:
  explicit Own(std::size_t count) : all(static_cast<float*>(own::malloc(count * sizeof(float))), count) {}
  Own(const Own&) = delete;
  Own& operator=(const Own&) = delete;
  ~Own() { own::free(all.data()); }

  std::span<float> all;
};

Symmetric<float> meet_on(Group& group, std::span<float> part) {
  return Symmetric<float>(group.rendezvous(part.data(), part.size_bytes()));
}

void expect_sums_without_a_copy(Group& group, std::span<float> memory) {
  upload(group, memory, Floats(memory.size(), static_cast<float>(group.rank() + 1)));
  group.all_reduce(memory, memory, Reduce::sum, {.algorithm = "two_shot_direct"});
  const int sum = group.size() * (group.size() + 1) / 2;
  EXPECT_EQ(download(group, memory), Floats(memory.size(), static_cast<float>(sum)));
}

void expect_usable(Group& group) { expect_sums_without_a_copy(group, group.allocate<float>(1'000).local()); }

class StartedByTheProgram : public testing::Test {
 protected:
  static void SetUpTestSuite() { own::init(); }
  static void TearDownTestSuite() { own::finalize(); }
  void TearDown() override { fault = Fault::none; }
};

TEST_F(StartedByTheProgram, MemoryFromBeforeTheGroupGetsTheNoCopyPath) {
  const Own memory(1'000'000);
  Group world = join();
  const auto algorithm = [&] {
    return Internals::engine(world).algorithm_for({.input = memory.all, .output = memory.all});
  };
  EXPECT_NE(algorithm(), "two_shot_direct");
  upload(world, memory.all, Floats(memory.all.size(), static_cast<float>(world.rank())));
  const Symmetric<float> window = meet_on(world, memory.all);
  EXPECT_EQ(algorithm(), "two_shot_direct");
  for (int peer = 0; peer < world.size(); ++peer) {
    EXPECT_EQ(window.peer(peer).data(), own::ptr(memory.all.data(), peer));
    EXPECT_EQ(download(world, window.peer(peer).last(3)), Floats(3, static_cast<float>(peer)));
  }
  world.barrier();
  expect_sums_without_a_copy(world, memory.all);
}

TEST_F(StartedByTheProgram, RanksMayBringDifferentPartsOfDifferentObjectsInAnotherOrder) {
  const Own low(5'000);
  const Own high(5'000);
  const auto part_of = [&](int pe) { return (pe % 2 == 0 ? low : high).all.subspan(1 + 7 * pe, 1'001); };
  Group world = join();
  std::optional<Group> backwards = world.split(0, -world.rank());
  const Symmetric<float> window = meet_on(*backwards, part_of(own::my_pe()));
  for (int peer = 0; peer < world.size(); ++peer) {
    const int pe = world.size() - 1 - peer;
    EXPECT_EQ(window.peer(peer).data(), own::ptr(part_of(pe).data(), pe));
  }
  expect_sums_without_a_copy(*backwards, window.local());
}

TEST_F(StartedByTheProgram, ASubgroupUsesItsMemoryAndAllocatesWithoutTheOtherPes) {
  const Own memory(2'000);
  Group world = join();
  const int before = allocations;
  if (std::optional<Group> rest = world.split(world.rank() == 0 ? -1 : 0)) {
    expect_sums_without_a_copy(*rest, meet_on(*rest, memory.all.last(999)).local());
    expect_usable(*rest);
  }
  EXPECT_EQ(allocations, before);
  world.barrier();
}

TEST_F(StartedByTheProgram, AWindowIsASymmetricObjectOfTheLibrarys) {
  Group world = join();
  const Symmetric<float> window = world.allocate<float>(3'000);
  for (int peer = 0; peer < world.size(); ++peer)
    EXPECT_EQ(window.peer(peer).data(), own::ptr(window.local().data(), peer));
}

TEST_F(StartedByTheProgram, ABlockIsFreedOnceNoPeHoldsItInAnyGroup) {
  Group world = join();
  Symmetric<float> kept;
  {
    std::optional<Group> other = world.split(0);
    const Symmetric<float> window = other->allocate<float>(1'000);
    upload(world, window.local(), Floats(1'000, 8));
    if (world.rank() == 1) kept = window;
  }
  const int before = own::frees;
  const Window first = world.allocate_bytes(4'000);
  EXPECT_EQ(own::frees, before);
  if (world.rank() == 1) {
    EXPECT_EQ(download(world, kept.peer(0)), Floats(1'000, 8));
  }
  kept = {};
  const Window second = world.allocate_bytes(4'000);
  EXPECT_EQ(own::frees, before + 1);
}

TEST_F(StartedByTheProgram, ThreadsAllocateInGroupsOfTheirOwnAtOnce) {
  Group world = join();
  std::array groups{world.split(0), world.split(0), world.split(0)};
  std::vector<std::jthread> threads;
  threads.reserve(groups.size());
  for (std::size_t index = 0; index < groups.size(); ++index) {
    threads.emplace_back([&, index] {
      for (int round = 0; round < 8; ++round) {
        const Window window = groups.at(index)->allocate_bytes((1 + index) * 10'000);
        EXPECT_EQ(window.peer(0), own::ptr(window.local(), 0));
      }
    });
  }
}

TEST_F(StartedByTheProgram, OtherMemoryIsRefusedAndTheGroupGoesOn) {
  static std::array<float, 64> variable;
  const Own memory(100);
  Group world = join();
  Floats foreign(100);
  const Buffer buffer = world.device().allocate(400);
  EXPECT_TRUE(throws<InvalidArgument>([&] { meet_on(world, foreign); }, {"symmetric heap"}));
  EXPECT_TRUE(throws<Error>([&] { meet_on(world, variable); }, {"heap"}));
  for (const std::size_t bytes : {std::size_t{1} << 35, ~std::size_t{0}})
    EXPECT_TRUE(
        throws<InvalidArgument>([&] { world.rendezvous(memory.all.data(), bytes); }, {"symmetric heap"}));
  EXPECT_TRUE(throws<InvalidArgument>(
      [&] { world.rendezvous(world.rank() == 1 ? buffer.data() : memory.all.data(), 400); },
      {"rank 0 passes", "rank 1 does not"}));
  expect_usable(world);
}

TEST_F(StartedByTheProgram, APeerThatCannotBeMappedIsNamedOnAllRanks) {
  const Own memory(100);
  Group world = join();
  if (world.rank() == 1) fault = Fault::no_mapping;
  EXPECT_TRUE(throws<Unavailable>([&] { meet_on(world, memory.all); }, {"rank 1:", "cannot map", "PE 0"}));
  EXPECT_TRUE(throws<Unavailable>([&] { world.allocate_bytes(8); }, {"rank 1:", "cannot map", "PE 0"}));
  fault = Fault::none;
  expect_usable(world);
}

TEST_F(StartedByTheProgram, AnAllocationThatFailsOnAnyRankFailsOnAll) {
  Group world = join();
  EXPECT_TRUE(throws<OutOfMemory>([&] { world.allocate_bytes(std::size_t{1} << 40); }, {"SHMEM"}));
  if (world.rank() == 1) fault = Fault::no_room;
  EXPECT_TRUE(throws<OutOfMemory>([&] { world.allocate_bytes(mib); }, {"rank 1", "1 MiB", "SYMMETRIC_SIZE"}));
  fault = Fault::none;
  for (int round = 0; round < 2; ++round) expect_usable(world);
}

TEST_F(StartedByTheProgram, RanksThatDisagreeNeverEnterTheLibrary) {
  Group sizes = join();
  std::optional<Group> calls = sizes.split(0);
  std::optional<Group> absence = sizes.split(0);
  const int before = allocations;
  if (sizes.rank() != 0) {
    EXPECT_TRUE(throws<PeerLost>([&] { absence->allocate_bytes(8); }, {"rank 0"}));
  }
  absence.reset();
  EXPECT_TRUE(
      throws<Mismatch>([&] { calls->rank() == 0 ? void(calls->split(0)) : void(calls->allocate_bytes(8)); }));
  EXPECT_TRUE(throws<Mismatch>([&] { sizes.allocate_bytes(8 + sizes.rank()); }));
  EXPECT_EQ(allocations, before);
}

TEST(FinalisedByTheProgram, AGroupStillRunsAndClosesButCannotAllocate) {
  own::init();
  Group world = join();
  const Window window = world.allocate_bytes(8);
  own::finalize();
  EXPECT_TRUE(throws<Unavailable>([&] { world.allocate_bytes(8); }, {"finalised"}));
  EXPECT_TRUE(throws<Unavailable>([&] { world.split(0); }, {"finalised"}));
  EXPECT_EQ(sum_over(world, 1), world.size());
  world.close();
}

TEST(StartedByPeerloom, ItOutlastsTheFirstGroupAndServesTheProgram) {
  join().close();
  const Own memory(1'000);
  Group world = join();
  expect_sums_without_a_copy(world, meet_on(world, memory.all).local());
}

TEST(StartedByPeerloom, RanksOnOtherHostsGoThroughTheTransport) {
  Options options = on_heap();
  options.pose_hosts = {group::read_launch().size - 1, 1};
  const Own memory(100'000);
  Group world = Group::from_environment(options);
  const Symmetric<float> window = meet_on(world, memory.all);
  const int far = world.host(world.rank()) == 0 ? world.size() - 1 : 0;
  EXPECT_TRUE(throws<InvalidArgument>([&] { window.peer(far); }, {"another host"}));
  upload(world, memory.all, Floats(memory.all.size(), 2));
  const Symmetric<float> sums = world.allocate<float>(memory.all.size());
  world.all_reduce(memory.all, sums.local());
  world.barrier();
  world.put(memory.all.first(1), sums.local().last(1), far);
  world.barrier();
  const auto sum = static_cast<float>(2 * world.size());
  EXPECT_EQ(download(world, sums.local()), Floats(sums.size(), sum));
  if (world.rank() == 0) {
    EXPECT_EQ(download(world, memory.all.first(2)), (Floats{sum, 2}));
  }
}

TEST(NotStarted, APartOfTheJobCannotStartIt) {
  EXPECT_TRUE(
      throws<InvalidArgument>([] { Group::from_id(Id::create(), 0, 1, on_heap()); }, {"a group of all"}));
}

TEST(NotStarted, ProgramMemoryNeedsAGroupOfAllPesFirst) {
  own::init();
  {
    const Own memory(100);
    Group alone = Group::from_id(Id::create(), 0, 1, on_heap());
    EXPECT_TRUE(throws<InvalidArgument>([&] { meet_on(alone, memory.all); }, {"a group of all"}));
    join().close();
    expect_sums_without_a_copy(alone, meet_on(alone, memory.all).local());
  }
  own::finalize();
}

// Under `peerloom run`, each process that starts OpenSHMEM is a job of its own.
TEST(StartedOnOneRank, IsRefused) {
  if (group::read_launch().rank == 0) own::init();
  EXPECT_TRUE(throws<InvalidArgument>([] { join(); }, {"but not on rank 1"}));
}

// For a library whose launcher would not end the job.
TEST(DeathInTheLibrary, IsNamed) {
  Group world = join();
  if (world.rank() == 1) fault = Fault::death;
  EXPECT_TRUE(throws<PeerLost>([&] { world.allocate_bytes(8); }, {"rank 1"}));
}

TEST(DeathBeforeExit, LeavesNoPeWaitingToFinalise) {
  join().close();
  if (group::read_launch().rank == 1) std::_Exit(EXIT_SUCCESS);
}

}  // namespace

void own::announce(const char* call) {
  std::printf("Peerloom called %s\n", call);
  std::fflush(stdout);
}

void* own::wrap_align(void* (*real)(std::size_t, std::size_t), std::size_t alignment, std::size_t bytes) {
  ++allocations;
  if (fault == Fault::death) std::_Exit(EXIT_SUCCESS);
  void* const block = real(alignment, bytes);
  return fault == Fault::no_room ? nullptr : block;
}

void* own::wrap_ptr(void* (*real)(const void*, int), const void* address, int pe) {
  return fault == Fault::no_mapping && pe == 0 ? nullptr : real(address, pe);
}

}  // namespace peerloom::test
