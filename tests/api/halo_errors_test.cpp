// What a Halo says when something is wrong, and what it logs.

#include <algorithm>

#include "peerloom/halo.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(HaloErrors, thread_modes);
PEERLOOM_RANK_SUITE(HaloLog, thread_modes);
PEERLOOM_RANK_SUITE(HaloFailures, thread_modes);
PEERLOOM_ALSO_ACROSS_HOSTS(HaloFailures, modes_across_hosts);
PEERLOOM_RANK_SUITE(HaloOfAKilledRank, (std::array{cpu_processes, sycl_processes}));

/// Each of two ranks makes its call on zeros, and must get a mismatch with these phrases.
void expect_mismatch(Group& group, const std::vector<HaloAxis>& grid,
                     const std::function<void(Halo&, float*)>& call,
                     const std::vector<std::string>& phrases) {
  Halo halo(group, grid);
  const DeviceArray<float> memory(group, std::vector<float>(400'000));
  EXPECT_TRUE(throws<Mismatch>([&] { call(halo, memory.data()); }, phrases));
}

TEST_P(HaloFailures, OfFacesThatDifferShowBothShapes) {
  // The same bytes in another shape, and a short face against a long one.
  for (const std::int64_t columns : {4, 20'000}) {
    run(2, [&](Group& group) {
      const Dimensions shape = group.rank() == 0 ? Dimensions{4, 5, 3} : Dimensions{3, 6, columns};
      expect_mismatch(group, {{1, 2}},
                      [&](Halo& halo, float* data) { halo.exchange(Tensor::of(data, shape)); },
                      {"rank 0 called Halo::exchange on float32 [4, 5, 3]",
                       "rank 1 called Halo::exchange on float32 [3, 6, " + std::to_string(columns) + "]"});
    });
  }
}

TEST_P(HaloFailures, OfAHaloWiderThanTheNeighboursInteriorShowBothShapes) {
  for (const std::int64_t first_rows : {20, 7}) {
    run(2, [&](Group& group) {
      const Dimensions shape{group.rank() == 0 ? first_rows : 8, 4};
      expect_mismatch(
          group, {{0, 2, 3, 3}}, [&](Halo& halo, float* data) { halo.exchange(Tensor::of(data, shape)); },
          {"[" + std::to_string(first_rows) + ", 4]", "[8, 4]", "along axis 0",
           first_rows == 7 ? "wider than the interior of rank 0" : "wider than the interior of rank 1"});
    });
  }
}

TEST_P(HaloErrors, ShowAnotherCallTypeLayoutOrNumberOfTensors) {
  const auto differ = [&](const std::function<void(Halo&, Tensor)>& second,
                          const std::vector<std::string>& phrases) {
    run(2, [&](Group& group) {
      const auto call = [&](Halo& halo, float* data) {
        const Tensor tensor = Tensor::of(data, {1, 4, 5, 6});
        group.rank() == 0 ? halo.exchange(tensor) : second(halo, tensor);
      };
      expect_mismatch(group, {{2, 2}}, call, phrases);
    });
  };
  differ([](Halo& halo, Tensor t) { halo.adjoint(t); },
         {"rank 0 called Halo::exchange", "rank 1 called Halo::adjoint"});
  differ([](Halo& halo, Tensor t) { halo.exchange(Tensor::of(static_cast<int*>(t.data), t.shape)); },
         {"float32", "int32"});
  differ(
      [](Halo& halo, Tensor t) {
        halo.exchange(Tensor::of(static_cast<float*>(t.data), t.shape, Layout::channels_last));
      },
      {"one layout", "as (1, 3) and as (3, 1)"});
  differ(
      [](Halo& halo, Tensor t) {
        halo.exchange(std::array{t, Tensor::of(static_cast<float*>(t.data) + 200, t.shape)});
      },
      {"(tensor 1 of 2)"});
}

TEST_P(HaloErrors, ShowGridsThatDiffer) {
  run(2, [](Group& group) {
    EXPECT_TRUE(throws<InvalidArgument>(
        [&] {
          Halo(group, {{0, 2 + group.rank()}});
        },
        {"rank 1", "over 3 ranks"}));
    EXPECT_TRUE(throws<InvalidArgument>([&] { Halo(group, {{0, 2}}, {.max_blocks = 0}); }, {"max_blocks"}));
    EXPECT_TRUE(throws<Mismatch>(
        [&] {
          Halo(group, {{0, 2, 1 + group.rank()}});
        },
        {"widths 1 and 1", "widths 2 and 1"}));
  });
}

TEST_P(HaloErrors, InArgumentsLeaveItUsable) {
  run(1, [](Group& group) {
    Halo halo(group, {{0, 1, 1, 1, Boundary::periodic}});
    const DeviceArray<int> memory(group, {0, 1, 2, 0});
    const Tensor padded = Tensor::of(memory.data(), {4});
    const auto refused = [](const std::function<void()>& call, const char* phrase) {
      EXPECT_TRUE(throws<InvalidArgument>(call, {phrase}));
    };
    refused([&] { halo.finish(); }, "no exchange has been started");
    refused([&] { halo.exchange(std::vector<Tensor>()); }, "1 to 16 tensors, not 0");
    refused([&] { halo.exchange(std::vector(17, padded)); }, "1 to 16 tensors, not 17");
    refused([&] { halo.adjoint(std::vector(2, padded)); }, "the same memory");
    refused([&] { halo.exchange(Tensor::of<int>(nullptr, {4})); }, "null");
    refused(
        [&] {
          halo.exchange(Tensor{static_cast<char*>(padded.data) + 1, padded.type, {4}, {1}});
        },
        "aligned");
    refused([&] { halo.exchange_edges(std::vector<Edges>(2)); }, "edges are given for 2");
    const Tensor one = padded.slice(0, 1, 1);
    refused(
        [&] {
          halo.exchange_edges(Edges{one, one, one, padded});
        },
        "receive_after of axis 0, which should be int32 [1]");
    halo.start(padded);
    refused([&] { halo.exchange(padded); }, "finish it first");
    halo.finish();
    EXPECT_EQ(memory.values(), (std::vector{2, 1, 2, 1}));
  });
}

TEST_P(HaloErrors, AfterItsGroupHasClosedAreErrors) {
  launch(1, [](Rank& rank) {
    Group group = rank.join();
    Halo halo(group, {{}});
    Group moved = std::move(group);
    EXPECT_EQ(halo.position(), std::vector{0});
    moved.close();
    EXPECT_TRUE(throws<InvalidArgument>([&] { halo.finish(); }, {"group has been closed"}));
  });
}

TEST_P(HaloLog, ShowsThePathOfEachFaceOnce) {
  options().log = LogLevel::info;
  testing::internal::CaptureStderr();
  run(2, [](Group& group) {
    Halo halo(group, {{0, 2}});
    const Symmetric<float> symmetric = group.allocate<float>(300'000);
    const DeviceArray<float> plain(group, std::vector<float>(300'000));
    for (int call = 0; call < 2; ++call) halo.exchange(Tensor::of(plain.data(), {3, 8}));
    halo.exchange(Tensor::of(plain.data(), {3, 65'536}));
    halo.exchange(Tensor::of(symmetric.local().data(), {3, 98'304}));
  });
  const std::string log = testing::internal::GetCapturedStderr();
  const std::string small = std::string("[3, 8]: 32 B in runs of 32 B, to rank 1 ") +
                            (runs_kernels() ? "as packets" : "through slots");
  EXPECT_TRUE(mentions(
      log, {small, "set to zero", "256 KiB, to rank 1 through slots", "384 KiB, to rank 0 with no staging"}));
  EXPECT_EQ(log.find(small), log.rfind(small));
}

void exchange_zeros(Group& group, Halo& halo) {
  const DeviceArray<float> memory(group, std::vector<float>(12));
  halo.exchange(Tensor::of(memory.data(), {3, 4}));
}

TEST_P(HaloFailures, NameANeighbourThatHasLeft) {
  run(2, [](Group& group) {
    Halo halo(group, {{0, 2}});
    if (group.rank() == 1) return;
    EXPECT_TRUE(throws<PeerLost>([&] { exchange_zeros(group, halo); }, {"rank 1 closed the group", "halo"}));
  });
}

TEST_P(HaloErrors, NameANeighbourThatNeverComes) {
  // So that compiling is over before the short timeout counts.
  run(1, [](Group& group) { Halo(group, {{}}); });
  shorten_timeout();
  run(2, [](Group& group, Rank& rank) {
    Halo halo(group, {{0, 2}});
    if (group.rank() == 0) {
      EXPECT_TRUE(throws<Timeout>([&] { exchange_zeros(group, halo); },
                                  {"in a halo exchange for rank 1", "after Halo()"}));
    }
    rank.meet();
    EXPECT_FALSE(group.status().ok());
  });
}

TEST_P(HaloOfAKilledRank, NamesIt) {
  launch(2, [](Rank& rank) {
    Group group = rank.join();
    Halo halo(group, {{0, 2}});
    rank.meet();
    if (group.rank() == 1) rank.die();
    EXPECT_TRUE(throws<PeerLost>([&] { exchange_zeros(group, halo); }, {"rank 1"}));
  });
}

}  // namespace
}  // namespace peerloom::test
