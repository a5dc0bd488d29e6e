// Allocation, rendezvous, and the lifetime of windows.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(SymmetricMemory, wider_modes);
PEERLOOM_RANK_SUITE(HostMemory, cpu_modes);

using Ints = std::vector<int>;

/// Each rank writes its own copy, and reads every rank's.
void expect_every_copy_in_reach(Group& group, const Symmetric<int>& memory, int base) {
  upload(group, memory.local(), Ints(memory.size(), base + group.rank()));
  group.barrier();
  for (int peer = 0; peer < group.size(); ++peer) {
    EXPECT_EQ(download(group, memory.peer(peer)), Ints(memory.size(), base + peer));
  }
  group.barrier();
}

TEST_P(SymmetricMemory, EveryRankReachesEveryCopyOnOneToEightRanks) {
  for (int size = 1; size <= 8; ++size) {
    run(size, [](Group& group) {
      const Symmetric<int> memory = group.allocate<int>(1'001);
      EXPECT_EQ(memory.size(), 1'001U);
      EXPECT_EQ(memory.window().bytes(), 4'004U);
      EXPECT_EQ(memory.peer(group.rank()).data(), memory.local().data());
      expect_every_copy_in_reach(group, memory, 100);
    });
  }
}

TEST_P(SymmetricMemory, IsZeroedEvenWhenItIsReused) {
  run(2, [](Group& group) {
    for (int round = 0; round < 4; ++round) {
      const Symmetric<int> memory = group.allocate<int>(5'000);
      EXPECT_EQ(download(group, memory.peer(1 - group.rank())), Ints(memory.size(), 0));
      group.barrier();
      expect_every_copy_in_reach(group, memory, -7);
    }
  });
}

TEST_P(SymmetricMemory, MayBeEmpty) {
  run(2, [](Group& group) {
    const Symmetric<float> memory = group.allocate<float>(0);
    EXPECT_TRUE(memory.local().empty());
    EXPECT_TRUE(memory.peer(1 - group.rank()).empty());
    group.all_reduce(memory.local(), memory.local());
    EXPECT_EQ(group.device().allocate(0).bytes(), 0U);
  });
}

TEST_P(SymmetricMemory, AWindowRefusesRanksThatItLacks) {
  run(2, [](Group& group) {
    const Window window = group.allocate_bytes(8);
    EXPECT_TRUE(throws<InvalidArgument>([&] { window.peer(2); }));
    EXPECT_TRUE(throws<InvalidArgument>([&] { window.peer(-1); }));
    EXPECT_TRUE(throws<Error>([] { Window().peer(0); }));
    EXPECT_EQ(Window().local(), nullptr);
    EXPECT_EQ(Window().bytes(), 0U);
  });
}

TEST_P(SymmetricMemory, ManyWindowsCanBeReleasedInAnyOrder) {
  run(3, [](Group& group) {
    std::vector<Symmetric<int>> windows(24);
    for (Symmetric<int>& window : windows) window = group.allocate<int>(100);
    // Each rank keeps the first half, and drops another part of the second.
    for (std::size_t i = 12 + group.rank(); i < windows.size(); i += 3) windows[i] = {};
    windows.insert(windows.begin(), group.allocate<int>(300));
    for (int i = 0; i < 13; ++i) {
      upload(group, windows[i].local(), Ints(windows[i].size(), i));
      const View view(windows[i].local().data(), windows[i].size(), DataType::float32);
      // These are subnormals, which add as their bits do.
      group.all_reduce(view, view, Reduce::sum, {.algorithm = "two_shot_direct"});
    }
    for (int i = 0; i < 13; ++i)
      EXPECT_EQ(download(group, windows[i].local()), Ints(windows[i].size(), 3 * i));
  });
}

TEST_P(SymmetricMemory, LocalAllocationIsAlignedAndNeedsNoPeer) {
  run(2, [](Group& group) {
    for (int i = 0; i < 3 * group.rank(); ++i) {
      const Buffer buffer = group.device().allocate(1 + 5'000 * i);
      EXPECT_EQ(buffer.bytes(), 1 + 5'000U * i);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data()) % 4096, 0U);
    }
    EXPECT_EQ(sum_over(group, 1), 2);
  });
}

TEST_P(SymmetricMemory, RendezvousTakesInteriorPointersAndKeepsTheirContents) {
  run(3, [](Group& group) {
    // The buffers differ in size and the parts in offset.
    const DeviceArray<int> buffer(group, Ints(2'000 + 600'000 * group.rank(), group.rank()));
    int* part = buffer.data() + 3 + 550'001 * group.rank();
    const Symmetric<int> memory(group.rendezvous(part, 100 * sizeof(int)));
    EXPECT_EQ(memory.local().data(), part);
    for (int peer = 0; peer < 3; ++peer) EXPECT_EQ(download(group, memory.peer(peer)), Ints(100, peer));
    group.barrier();
    expect_every_copy_in_reach(group, memory, 10);
  });
}

TEST_P(SymmetricMemory, CollectivesAndPutsFindTheRightPartOfABuffer) {
  run(2, [](Group& group) {
    const int rank = group.rank();
    const DeviceArray<float> buffer(group, std::vector<float>(8, 1));
    const Symmetric<float> low(group.rendezvous(buffer.data() + rank, 2 * sizeof(float)));
    const Symmetric<float> high(group.rendezvous(buffer.data() + 6 - 2 * rank, 2 * sizeof(float)));
    group.all_reduce(low.local(), low.local(), Reduce::sum, {.algorithm = "two_shot_direct"});
    group.put(high.local().last(1), low.local().first(1), 1 - rank);
    group.barrier();
    const std::vector<float> expected[] = {{2, 2, 1, 1, 1, 1, 1, 2}, {1, 2, 2, 1, 1, 2, 1, 1}};
    EXPECT_EQ(buffer.values(), expected[rank]);
  });
}

TEST_P(SymmetricMemory, OneBufferCanBeSymmetricInSeveralGroups) {
  run(4, [](Group& world) {
    std::optional<Group> pair = world.split(world.rank() / 2);
    const Symmetric<int> everywhere = world.allocate<int>(1'000);
    const Symmetric<int> in_pair(pair->rendezvous(everywhere.local().data() + 500, 10 * sizeof(int)));
    expect_every_copy_in_reach(world, everywhere, 100);
    EXPECT_EQ(download(*pair, in_pair.peer(0)), Ints(10, 100 + world.rank() / 2 * 2));
    world.barrier();
    expect_every_copy_in_reach(*pair, in_pair, 200);
    world.barrier();
    EXPECT_EQ(download(world, everywhere.peer(3).subspan(499, 2)), (Ints{103, 201}));
  });
}

TEST_P(SymmetricMemory, IsPlainInAGroupThatHasNotMetOnIt) {
  run(2, [](Group& world) {
    std::optional<Group> other = world.split(0);
    const Symmetric<float> memory = world.allocate<float>(300'000);
    upload(world, memory.local(), std::vector<float>(memory.size(), 1));
    EXPECT_TRUE(
        throws<InvalidArgument>([&] { other->put(memory.local().first(1), memory.local().last(1), 0); }));
    other->all_reduce(memory.local(), memory.local());
    EXPECT_EQ(download(world, memory.local()), std::vector<float>(memory.size(), 2));
  });
}

TEST_P(SymmetricMemory, RendezvousRefusesMemoryThatIsNotInABuffer) {
  run(2, [](Group& group) {
    Ints foreign(16);
    const Buffer buffer = group.device().allocate(4 * kib);
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.rendezvous(foreign.data(), 64); }));
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.rendezvous(nullptr, 64); }));
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.rendezvous(buffer.data(), 64 * mib); }));
    EXPECT_EQ(sum_over(group, 1), 2);
  });
}

TEST_P(SymmetricMemory, AWindowKeepsItsBufferAlive) {
  run(2, [](Group& group) {
    const Symmetric<int> memory(group.rendezvous(group.device().allocate(400).data(), 400));
    expect_every_copy_in_reach(group, memory, 5);
  });
}

TEST_P(SymmetricMemory, APeerCanUseACopyThatItsOwnerHasDropped) {
  run(2, [](Group& group) {
    Symmetric<int> memory = group.allocate<int>(1'000);
    upload(group, memory.local(), Ints(1'000, 40 + group.rank()));
    if (group.rank() == 0) memory = {};
    // It would take the place of the first, were that free.
    const Symmetric<int> next = group.allocate<int>(1'000);
    expect_every_copy_in_reach(group, next, 9);
    if (group.rank() == 1) {
      EXPECT_EQ(download(group, memory.peer(0)), Ints(1'000, 40));
    }
  });
}

TEST_P(SymmetricMemory, AWindowOutlivesItsGroup) {
  launch(2, [](Rank& rank) {
    Symmetric<int> memory;
    {
      Group group = rank.join();
      memory = group.allocate<int>(1'000);
      expect_every_copy_in_reach(group, memory, 70);
    }
    rank.meet();
    Group alone = Group::from_id(Id::create(), 0, 1, rank.options());
    for (int peer = 0; peer < 2; ++peer)
      EXPECT_EQ(download(alone, memory.peer(peer)), Ints(1'000, 70 + peer));
  });
}

TEST_P(SymmetricMemory, ARankMayAllocateAndReleaseWhileItsPeersWaitInACall) {
  run(3, [](Group& group) {
    Window window = group.allocate_bytes(4 * mib);
    group.barrier();
    if (group.rank() == 0) {
      linger();
      window = {};
      group.device().allocate(8 * mib);
    }
    EXPECT_NO_THROW(group.barrier());
  });
}

TEST_P(HostMemory, PeersAreReachedByOrdinaryLoadsAndStores) {
  run(4, [](Group& group) {
    const Symmetric<int> memory = group.allocate<int>(4);
    for (int peer = 0; peer < 4; ++peer) memory.peer(peer)[group.rank()] = 10 * peer + group.rank();
    group.barrier();
    for (int peer = 0; peer < 4; ++peer) EXPECT_EQ(memory.local()[peer], 10 * group.rank() + peer);
  });
}

TEST_P(HostMemory, VectorsServeAsBuffers) {
  run(2, [](Group& group) {
    const std::vector<double> input(100'000, 1.5 + group.rank());
    std::vector<double> output(input.size());
    group.all_reduce(input, output, Reduce::average);
    EXPECT_EQ(output, std::vector<double>(input.size(), 2.0));
  });
}

}  // namespace
}  // namespace peerloom::test
