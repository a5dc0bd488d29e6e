// The device API, through kernels that a user could have written.

#include <gmock/gmock.h>

#include <array>

#include "peerloom/bundle.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/replay.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using Word = std::uint64_t;

PEERLOOM_RANK_SUITE(DeviceApi, (std::array{cuda_threads, sycl_threads}));
PEERLOOM_RANK_SUITE(DeviceApiOfProcesses, (std::array{cuda_processes, sycl_processes}));
PEERLOOM_RANK_SUITE(DeviceApiInGraphs, std::array{cuda_threads});

Source talk() {
  Source source = Source::from_file(PEERLOOM_SOURCE_DIR "/tests/api/kernels/talk.cu");
  source.instantiations = {"copy<char>", "copy<float>"};
  return source;
}

int next_of(const Group& group) { return (group.rank() + 1) % group.size(); }
int previous_of(const Group& group) { return (group.rank() + group.size() - 1) % group.size(); }

template <class T>
std::vector<T> pattern(int rank, std::size_t count) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<T>((i * 7 + rank * 31) % 101 + 1);
  return values;
}

/// The window has a source in its first half, and zeros in its second.
template <class T>
void expect_exact_copies(Group& group, const Kernel& copy) {
  constexpr std::size_t half = 5008;
  const auto window = group.allocate<T>(2 * half);
  std::vector<T> start = pattern<T>(group.rank(), half);
  start.resize(2 * half);
  for (int way = 0; way < 4; ++way) {
    for (const auto [to, from, count] :
         {std::array<std::size_t, 3>{0, 0, 0}, {3, 3, 4999}, {1, 6, 777}, {half - 1, 0, 1}}) {
      upload(group, window.local(), start);
      group.barrier();
      group.launch(
          copy, {1, {8, 5}},
          {group.peers(window.window()), &window.local()[half + to], &window.local()[from], count, way});
      group.barrier();
      std::vector<T> expected = start;
      const std::vector<T> source = pattern<T>(way % 2 == 0 ? previous_of(group) : next_of(group), half);
      std::copy_n(source.begin() + from, count, expected.begin() + half + to);
      EXPECT_TRUE(download(group, window.local()) == expected) << "way " << way << ", count " << count;
    }
  }
}

TEST_P(DeviceApi, CopiesAreExactAtAnyOffsetByAThreadOrABlock) {
  run(3, [](Group& group) {
    const Bundle bundle = group.load(talk());
    expect_exact_copies<signed char>(group, bundle.kernel("copy<char>"));
    expect_exact_copies<float>(group, bundle.kernel("copy<float>"));
  });
}

void expect_signals_to_follow_data(Group& group) {
  const Kernel gather = group.load(talk()).kernel("gather");
  const auto window = group.allocate<Word>(3 + 2 * group.size());
  group.launch(gather, {1, {4, 16}}, {group.peers(window.window()), window.local().data()}, group.stream());
  group.synchronize();
  const auto size = static_cast<Word>(group.size());
  EXPECT_THAT(download(group, window.local().first(3)), ElementsAre(size, size, 101 * size * (size + 1) / 2));
}

TEST_P(DeviceApi, SignalsFollowTheirData) {
  // The handle has the first eight ranks' addresses, and a table the rest.
  for (const int ranks : {1, 4, 10}) run(ranks, expect_signals_to_follow_data);
}

TEST_P(DeviceApiOfProcesses, SignalsFollowTheirData) { run(2, expect_signals_to_follow_data); }

TEST_P(DeviceApi, ComparisonsAreUnsigned) {
  run(1, [](Group& group) {
    const DeviceArray<int> out(group, std::vector<int>(18));
    group.launch(group.load(talk()).kernel("compare"), {}, {out.data()});
    EXPECT_THAT(out.values(), ElementsAre(0, 1, 0, 1, 0, 1, 0, 0, 1, 0, 1, 1, 1, 0, 0, 1, 1, 0));
  });
}

TEST_P(DeviceApi, AtomicsLoseNothing) {
  run(3, [](Group& group) {
    constexpr int all = 3 * 64;
    const Kernel contend = group.load(talk()).kernel("contend");
    const Window window = group.allocate_bytes(64);
    char* const start = static_cast<char*>(window.local());
    const std::span wide(reinterpret_cast<std::int64_t*>(start), 2);
    const std::span narrow(reinterpret_cast<int*>(start + 16), 5);
    const std::span single(reinterpret_cast<float*>(start + 36), 1);
    const std::span twice(reinterpret_cast<double*>(start + 40), 1);
    group.launch(contend, {1, 64},
                 {group.peers(window), wide.data(), narrow.data(), single.data(), twice.data()});
    group.barrier();
    if (group.rank() != 0) return;
    EXPECT_THAT(download(group, wide), ElementsAre(all, -all * (all - 1) / 2));
    const std::vector<int> words = download(group, narrow);
    EXPECT_EQ(words[0] + words[1], all * (all + 1) / 2)
        << "each number was exchanged out once, or is still there";
    EXPECT_EQ(words[3], 1) << "one comparison won";
    EXPECT_EQ(words[4], all);
    EXPECT_THAT(download(group, single), ElementsAre(all * 0.5F));
    EXPECT_THAT(download(group, twice), ElementsAre(all * 0.25));
  });
}

TEST_P(DeviceApi, AFenceAndAnAtomicPublishPlainStores) {
  run(4, [](Group& group) {
    const Kernel relay = group.load(talk()).kernel("relay");
    const auto window = group.allocate<std::uint32_t>(2);
    group.launch(relay, {}, {group.peers(window.window()), window.local().data()});
    EXPECT_EQ(download(group, window.local())[1], group.rank() == 0 ? 40 : group.rank());
  });
}

TEST_P(DeviceApi, PacketsCarryAnyBitsAndAnyCount) {
  run(3, [](Group& group) {
    const Kernel pass = group.load(talk()).kernel("pass_packets");
    const Window packets = group.allocate_bytes(300 * sizeof(device::Packet));
    std::uint32_t tag = 0;
    for (const std::size_t count : {1, 4, 1199, 3}) {
      for (const bool by_block : {false, true}) {
        // Bytes stand in for the kernel's shorts. The first of them spell the tag.
        const auto message = [&](int rank) {
          std::vector<std::uint8_t> bytes = pattern<std::uint8_t>(rank, 2 * count);
          bytes[0] = static_cast<std::uint8_t>(tag);
          std::fill_n(bytes.begin() + 1, std::min<std::size_t>(3, bytes.size() - 1), 0);
          return bytes;
        };
        ++tag;
        const DeviceArray<std::uint8_t> from(group, message(group.rank()));
        const DeviceArray<std::uint8_t> to(group, std::vector<std::uint8_t>(2 * count + 8, 0xee));
        group.launch(pass, {1, 32},
                     {group.peers(packets), packets.local(), to.data(), from.data(), count, tag, by_block});
        std::vector<std::uint8_t> expected = message(previous_of(group));
        expected.resize(to.size(), 0xee);
        EXPECT_EQ(to.values(), expected);
        group.barrier();
      }
    }
  });
}

TEST_P(DeviceApi, BarriersHoldFromLaunchToLaunch) {
  // A CPU runs too few blocks at once for more than one to wait. With 2 threads, each has several peers.
  const int blocks = backend() == Backend::cuda ? 3 : 1;
  run(5, [&](Group& group) {
    const Kernel count_up = group.load(talk()).kernel("count_up");
    const auto words = group.allocate<Word>(blocks);
    for (const int threads : {2, 64, 1}) {
      if (group.rank() == threads) linger(std::chrono::milliseconds(5));
      group.launch(count_up, {blocks, threads}, {group.peers(words.window()), words.local().data(), 20},
                   group.stream());
    }
    EXPECT_THAT(download(group, words.local()), Each(60));
  });
}

TEST_P(DeviceApiInGraphs, BarriersHoldFromReplayToReplay) {
  run(3, [](Group& group) {
    const Kernel count_up = group.load(talk()).kernel("count_up");
    const auto words = group.allocate<Word>(4);
    const auto launch = [&](std::optional<Stream> stream) {
      group.launch(count_up, {4, 64}, {group.peers(words.window()), words.local().data(), 3}, stream);
    };
    launch({});
    const Replay replay(group, launch);
    for (int turn = 0; turn < 10; ++turn) {
      if (turn % 3 == group.rank()) linger(std::chrono::milliseconds(2));
      replay.run();
      if (turn % 2 == 0) launch({});
    }
    EXPECT_THAT(download(group, words.local()), Each(3 * 16));
  });
}

/// Rank 0 waits in one of four ways, and rank 1 does something else.
class Vigil {
 public:
  explicit Vigil(Group& group)
      : group_(group), kernel_(group.load(talk()).kernel("wait_in_vain")), window_(group.allocate<Word>(4)) {}

  template <class Expected>
  void expect(int way, const std::vector<std::string>& phrases) {
    EXPECT_TRUE(throws<Expected>(
        [&] {
          group_.launch(kernel_, {1, 4}, {group_.peers(window_.window()), window_.local().data(), way});
        },
        phrases));
    std::array<Word, 1> told{};
    group_.device().copy(told, window_.local().first(1));
    EXPECT_EQ(told[0], 1) << "way " << way;
  }

 private:
  Group& group_;
  Kernel kernel_;
  Symmetric<Word> window_;
};

TEST_P(DeviceApi, EveryWaitEndsOnAnAbort) {
  for (int way = 0; way < 4; ++way) {
    run(2, [&](Group& group) {
      Vigil vigil(group);
      if (group.rank() == 0) return vigil.expect<Aborted>(way, {"rank 1", "enough"});
      linger(std::chrono::milliseconds(200));
      group.abort("enough");
      EXPECT_THROW(group.synchronize(), Aborted);
    });
  }
}

TEST_P(DeviceApi, EveryWaitEndsWhenThePeerLeaves) {
  const std::array<std::string, 4> names{"wait_signal", "barrier(5)", "wait_packets(tag 9)", "wait_until"};
  for (int way = 0; way < 4; ++way) {
    run(2, [&](Group& group) {
      Vigil vigil(group);
      if (group.rank() == 0) vigil.expect<PeerLost>(way, {"closed the group", names.at(way)});
    });
  }
}

TEST_P(DeviceApi, ABarrierThatTimesOutNamesWhoDidNotCome) {
  // Compiling must not count against the timeout.
  run(2, [](Group& group) { group.load(talk()); });
  shorten_timeout();
  run(2, [](Group& group, Rank& rank) {
    Vigil vigil(group);
    if (group.rank() == 0) vigil.expect<Timeout>(1, {"barrier(5) for rank 1"});
    rank.meet();
    EXPECT_THROW(group.synchronize(), Timeout);
  });
}

TEST_P(DeviceApiOfProcesses, AWaitEndsWhenThePeerDies) {
  run(2, [](Group& group, Rank& rank) {
    Vigil vigil(group);
    if (group.rank() == 1) {
      linger(std::chrono::milliseconds(200));
      rank.die();
    }
    vigil.expect<PeerLost>(0, {"rank 1 died"});
    EXPECT_LT(rank.seconds_since(Event::death), 1.0);
  });
}

TEST_P(DeviceApi, MisuseFailsTheGroupAndTouchesNothing) {
  const std::array<std::string, 5> reasons{"16 bytes of rank 0 at offset 24 of a window of 32 bytes",
                                           "offset -8", "named rank 1", "used barrier 1024", "tag 0"};
  for (int way = 0; way < 5; ++way) {
    run(1, [&](Group& group) {
      const Kernel misuse = group.load(talk()).kernel("misuse");
      const auto whole = group.allocate<Word>(8);
      const Window window = group.rendezvous(&whole.local()[2], 32);
      EXPECT_TRUE(throws<GroupFailure>(
          [&] {
            group.launch(misuse, {}, {group.peers(window), window.local(), way});
          },
          {"a kernel of rank 0", reasons.at(way)}));
      std::array<Word, 8> after{};
      group.device().copy(after, whole.local());
      EXPECT_THAT(after, Each(0));
    });
  }
}

TEST_P(DeviceApi, AHandleIsOfOneGroupAndReleasedWindowsMakeRoom) {
  run(1, [](Group& group) {
    const Kernel relay = group.load(talk()).kernel("relay");
    const auto whole = group.allocate<std::uint32_t>(2);
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.peers({}); }, {"peers", "not a window of this group"}));
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.split(0)->peers(whole.window()); },
                                        {"not a window of this group"}));
    const device::Peers first = group.peers(whole.window());
    for (int i = 0; i < 4200; ++i) group.peers(group.rendezvous(whole.local().data() + 1, 4));
    EXPECT_EQ(group.peers(whole.window()).copies, first.copies);
    group.launch(relay, {}, {first, whole.local().data()});
    EXPECT_THAT(download(group, whole.local()), ElementsAre(1, 10));
  });
}

TEST(DeviceApiSource, CompilesForCudaWithNoWarning) {
  try {
    EXPECT_EQ(Bundle::build_for_targets(talk(), Backend::cuda, {"sm_80", "sm_100"}).log(), "");
  } catch (const Unavailable& error) {
    GTEST_SKIP() << error.what();
  }
}

}  // namespace
}  // namespace peerloom::test
