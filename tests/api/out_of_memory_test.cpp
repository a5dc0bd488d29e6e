// An allocation that cannot succeed is an error on every rank, and the group stays usable.

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "backend/device.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/process_state.hpp"
#include "support/throws.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(TooMuchMemory, wider_modes);
PEERLOOM_RANK_SUITE(TooMuchHostMemory, (std::array{cpu_processes, sycl_processes}));
PEERLOOM_RANK_SUITE(TooMuchGpuMemory, std::array{cuda_threads});

void expect_usable(Group& group) {
  EXPECT_TRUE(group.status().ok());
  Trial trial(group, mib);
  EXPECT_TRUE(trial.run(Call{.count = 200'003}.in(Memory::symmetric)));
}

void limit_address_space(rlim_t bytes) {
  rlimit limit{};
  ::getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  ASSERT_EQ(::setrlimit(RLIMIT_AS, &limit), 0);
}

TEST_P(TooMuchMemory, ForAnyMachine) {
  run(3, [](Group& group) {
    constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
    for (const std::size_t bytes : {std::size_t{1} << 55, most - 4 * kib, most}) {
      EXPECT_TRUE(throws<OutOfMemory>([&] { group.allocate_bytes(bytes); }));
      EXPECT_TRUE(throws<OutOfMemory>([&] { group.device().allocate(bytes); }));
    }
    EXPECT_TRUE(throws<OutOfMemory>([&] { group.allocate<double>(most / 8 + 2); }));
    expect_usable(group);
  });
}

TEST_P(TooMuchHostMemory, IsAnErrorNowAndNotASignalLater) {
  if (Device(backend()).is_gpu()) GTEST_SKIP() << "the device's memory is not the host's";
  run(2, [](Group& group) {
    // Should the library try it after all, the kernel must end this process and no other.
    std::ofstream("/proc/self/oom_score_adj") << 1000;
    const std::size_t bytes = host_memory_bytes() + 1024 * mib;
    EXPECT_TRUE(throws<OutOfMemory>([&] { group.allocate_bytes(bytes); }));
    EXPECT_TRUE(throws<OutOfMemory>([&] { group.device().allocate(bytes); }));
    expect_usable(group);
  });
}

TEST_P(TooMuchHostMemory, ForOneRankFailsOnAllWithThatRanksReason) {
  if (Device(backend()).is_gpu()) GTEST_SKIP() << "the device's memory is not the host's";
  run(3, [](Group& group) {
    // With the first, rank 1 has no room for its own copy; with the second, none for those of its peers.
    for (const std::size_t room : {32 * mib, 96 * mib}) {
      if (group.rank() == 1) limit_address_space(address_space_bytes() + room);
      EXPECT_TRUE(throws<OutOfMemory>([&] { group.allocate_bytes(64 * mib); }, {"rank 1", "64 MiB"}));
      if (group.rank() == 1) limit_address_space(RLIM_INFINITY);
      expect_usable(group);
    }
  });
}

TEST_P(TooMuchGpuMemory, ForOneOfTwoRanksFailsOnBothAndIsGivenBack) {
  options().device = 0;
  backend::Device& device = backend::open(Backend::cuda, 0);
  const std::size_t free = device.free_bytes();
  run(2, [&](Group& group) {
    EXPECT_TRUE(throws<OutOfMemory>([&] { group.allocate_bytes(free / 10 * 6); }, {"rank"}));
    expect_usable(group);
    EXPECT_TRUE(eventually([&] { return device.free_bytes() > free / 10 * 8; }));
  });
}

}  // namespace
}  // namespace peerloom::test
