// Buffers and groups give back all that they took.

#include <cstdint>
#include <functional>
#include <optional>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/memory_in_use.hpp"
#include "support/process_state.hpp"

namespace peerloom::test {
namespace {

class Reuse : public RankTest {
 protected:
  /// Two ranks take `step` many times, and then hold no more than they did after the first few.
  void expect_flat(int times, const std::function<void(Group&, int)>& step) {
    options().staging_bytes = mib;
    run(2, [&](Group& group, Rank& rank) {
      constexpr int warm_up = 20;
      for (int i = 0; i < warm_up; ++i) step(group, i);
      const Holdings before = measure(rank);
      for (int i = warm_up; i < times; ++i) step(group, i);
      const Holdings after = measure(rank);
      // The slack is for what a peer has dropped but this rank has yet to hear of.
      EXPECT_LE(after.descriptors, before.descriptors + 8);
      EXPECT_LE(after.mappings, before.mappings + 8);
      EXPECT_LE(after.threads, before.threads + 2);
      EXPECT_LE(after.memory, before.memory + static_cast<std::int64_t>((runs_kernels() ? 32 : 8) * mib));
    });
  }

 private:
  struct Holdings {
    std::size_t descriptors;
    std::size_t mappings;
    std::size_t threads;
    std::int64_t memory;
  };

  static Holdings measure(Rank& rank) {
    rank.meet();
    const Holdings holdings{open_files().size(), shared_mappings().size(), thread_count(),
                            memory_in_use(backend())};
    rank.meet();
    return holdings;
  }
};
INSTANTIATE_TEST_SUITE_P(, Reuse, testing::ValuesIn(all_modes), testing::PrintToStringParamName());

TEST_P(Reuse, TenThousandBuffersHoldMemoryAndDescriptorsFlat) {
  // Processes take turns on a GPU, so each step takes milliseconds.
  expect_flat(on_gpu() && GetParam().processes ? 500 : 10'000, [](Group& group, int i) {
    const std::size_t bytes = (1 + i % 16) * 4 * kib;
    const Buffer local = i % 2 == 0 ? Buffer() : group.device().allocate(bytes);
    const Symmetric<std::uint64_t> memory(i % 2 == 0 ? group.allocate_bytes(bytes)
                                                     : group.rendezvous(local.data(), bytes));
    // Memory counts as resident only where it has been touched.
    if (!on_gpu()) memory.peer(1 - group.rank()).back() = 1;
  });
}

TEST_P(Reuse, ManyGroupsHoldMemoryAndDescriptorsFlat) {
  // A group takes milliseconds to make, so one mode alone goes the whole distance.
  const int of_threads = runs_kernels() ? 200 : 10'000;
  const int of_processes = runs_kernels() ? 100 : 1'000;
  expect_flat(GetParam().processes ? of_processes : of_threads, [](Group& world, int) {
    std::optional<Group> group = world.split(0);
    group->barrier();
  });
}

TEST_P(Reuse, FailedGroupsAndAllocationsLeaveNothingEither) {
  options().log = LogLevel::off;
  expect_flat(60, [](Group& world, int i) {
    std::optional<Group> group = world.split(0);
    EXPECT_THROW(group->allocate_bytes(std::size_t{1} << 55), OutOfMemory);
    const Window window = group->allocate_bytes(mib);
    world.barrier();
    if (i % 2 == world.rank()) group->abort("a test");
    EXPECT_THROW(group->barrier(), Aborted);
  });
}

}  // namespace
}  // namespace peerloom::test
