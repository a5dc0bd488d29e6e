// All-gather and all-to-all with a count per rank.

#include <array>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "support/fixture.hpp"
#include "support/pattern.hpp"
#include "support/replay.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Uneven, usual_modes);
PEERLOOM_ALSO_ACROSS_HOSTS(Uneven, std::span(modes_across_hosts).first(2));
PEERLOOM_RANK_SUITE(UnevenGraphs, std::array{cuda_threads});

using Counts = std::vector<std::size_t>;
using CountOf = std::function<std::size_t(int from, int to)>;

std::size_t total(const Counts& counts, std::size_t first) {
  return std::accumulate(counts.begin(), counts.begin() + static_cast<std::ptrdiff_t>(first), std::size_t{0});
}
std::size_t total(const Counts& counts) { return total(counts, counts.size()); }

/// Zeros, short counts and long ones, the same on every rank.
CountOf random_counts(std::uint64_t seed, std::size_t most) {
  return [=](int from, int to) {
    const std::uint64_t random = scramble(seed * 4096 + static_cast<std::uint64_t>(from * 64 + to));
    return std::array<std::size_t, 4>{0, random % 70, random % 5'000, random % most}[random >> 62];
  };
}

struct Case {
  bool gathers = false;
  CountOf count_of;
  Memory memory = Memory::plain;
  bool in_place = false;
};

/// One rank's calls, each on new data. All of the memory round the output is checked too.
template <class T>
class Caller {
 public:
  Caller(Group& group, std::size_t capacity)
      : group_(&group), inputs_(group, capacity), outputs_(group, capacity) {}

  void prepare(const Case& call) {
    call_ = call;
    ++seed_;
    const int rank = group_->rank();
    sent_.clear();
    received_.clear();
    std::vector<T> given;
    expected_ = pattern<T>(0, margin);
    for (int peer = 0; peer < group_->size(); ++peer) {
      if (!call.gathers || peer == rank) sent_.push_back(append(given, rank, peer));
      received_.push_back(append(expected_, peer, rank));
    }
    expected_.resize(expected_.size() + margin, 7);

    whole_ = outputs_.in(call.memory).first(expected_.size());
    std::vector<T> before = pattern<T>(0, margin);
    before.resize(expected_.size(), 7);
    upload(*group_, whole_, before);
    output_ = whole_.subspan(margin, total(received_));
    input_ = !call.in_place ? inputs_.in(call.memory).subspan(1, given.size())
             : call.gathers ? output_.subspan(total(received_, static_cast<std::size_t>(rank)), given.size())
                            : output_;
    upload(*group_, input_, given);
  }

  void call(std::optional<Stream> stream = {}) {
    // An empty buffer may be null.
    const std::span<T> output = output_.empty() ? std::span<T>() : output_;
    if (call_.gathers) return group_->all_gather_v(input_, output, received_, stream);
    group_->all_to_all_v(input_, sent_, output, received_, stream);
  }

  bool is_right() { return download(*group_, whole_) == expected_; }

  bool run(const Case& call) {
    prepare(call);
    this->call();
    return is_right();
  }

 private:
  static constexpr std::size_t margin = 67;

  std::size_t append(std::vector<T>& values, int from, int to) const {
    if (call_.gathers) to = from;
    const auto block =
        pattern<T>(seed_ * 4096 + static_cast<std::uint64_t>(from * 64 + to), call_.count_of(from, to));
    values.insert(values.end(), block.begin(), block.end());
    return block.size();
  }

  Group* group_;
  Memories<T> inputs_;
  Memories<T> outputs_;
  std::uint64_t seed_ = 0;
  Case call_;
  Counts sent_;
  Counts received_;
  std::vector<T> expected_;
  std::span<T> whole_;
  std::span<T> input_;
  std::span<T> output_;
};

TEST_P(Uneven, BlocksOfAnyLengthArriveWhateverEachRanksMemory) {
  options().staging_bytes = mib;
  for (const int size : {1, 2, 5}) {
    run(size, [](Group& group) {
      Caller<std::uint32_t> caller(group, 1'100'000);
      for (std::uint64_t seed = 0; seed < 24; ++seed) {
        // All plain, all symmetric, and then a mixture.
        const bool symmetric = seed % 3 == 2 ? scramble(seed + 99 * group.rank()) % 2 == 0 : seed % 3 == 1;
        if (seed % 7 == static_cast<std::uint64_t>(group.rank())) linger(std::chrono::milliseconds(3));
        EXPECT_TRUE(caller.run(
            {seed % 2 == 0, random_counts(seed, 200'000), symmetric ? Memory::symmetric : Memory::plain}))
            << "seed " << seed << " with " << group.size() << " ranks";
        EXPECT_EQ(sum_over(group, 1), group.size());
      }
    });
  }
}

TEST_P(Uneven, OnePairsLongBlockTakesRoundsThatTheOthersKnowNothingOf) {
  options().staging_bytes = mib;
  run(3, [](Group& group) {
    Caller<std::uint8_t> caller(group, 10 * mib);
    const CountOf lopsided = [](int from, int to) {
      return from == 2 && to == 0 ? 9'000'001 : to == 1 ? 0 : 3;
    };
    for (const Memory memory : memories) {
      EXPECT_TRUE(caller.run({false, lopsided, memory}));
      EXPECT_TRUE(caller.run({false, [](int, int) { return 0; }, memory}));
    }
  });
}

TEST_P(Uneven, InPlace) {
  options().staging_bytes = mib;
  run(5, [](Group& group) {
    Caller<std::uint32_t> caller(group, 1'100'000);
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      const CountOf mutual = [&](int a, int b) {
        return random_counts(seed, 200'000)(std::min(a, b), std::max(a, b));
      };
      EXPECT_TRUE(caller.run({seed % 2 == 0, mutual, memories.at(seed / 2 % 2), true})) << "seed " << seed;
    }
  });
}

TEST_P(Uneven, ManyRanks) {
  run(runs_kernels() || GetParam().processes || across_hosts() ? 11 : 64, [](Group& group) {
    Caller<std::uint32_t> caller(group, 400'000);
    for (std::uint64_t seed = 0; seed < 4; ++seed)
      EXPECT_TRUE(caller.run({seed % 2 == 0, random_counts(seed, 6'000), memories.at(seed / 2)}));
  });
}

TEST_P(Uneven, APairThatDisagreesOnACountFailsTheGroupAndWritesNothingPastTheOutput) {
  for (const Memory memory : memories) {
    run(2, [&](Group& group, Rank& rank) {
      const Memories<> input(group, 2'000);
      const Memories<> output(group, 2'000);
      upload(group, input.in(memory), pattern(1, 2'000));
      upload(group, output.in(memory), std::vector<std::uint32_t>(2'000));
      const Counts sent{group.rank() == 1 ? 1'300U : 5U, 5};
      const Counts received{5, group.rank() == 0 ? 11U : 5U};
      EXPECT_TRUE(throws<Mismatch>(
          [&] {
            group.all_to_all_v(input.in(memory).first(total(sent)), sent,
                               output.in(memory).first(total(received)), received);
          },
          {"all_to_all_v", "rank 1 has count 1300 for rank 0", "expects count 11"}));
      rank.meet();
      std::vector<std::uint32_t> past(1'900, 1);
      backend::Device& device = backend::open(backend(), group.device().index());
      device.copy(past.data(), &output.in(memory)[100], View(past).bytes(), group.stream());
      device.synchronize(group.stream());
      EXPECT_EQ(past, std::vector<std::uint32_t>(1'900));
    });
  }
}

TEST_P(Uneven, IsNotTheEvenCall) {
  run(2, [](Group& group) {
    const DeviceArray<std::uint32_t> data(group, {1, 2});
    const auto own = data.span().subspan(static_cast<std::size_t>(group.rank()), 1);
    EXPECT_TRUE(throws<Mismatch>(
        [&] {
          group.rank() == 0 ? group.all_gather(own, data) : group.all_gather_v(own, data, Counts{1, 1});
        },
        {"all_gather(count 1", "all_gather_v("}));
  });
}

TEST_P(Uneven, RefusesCountsThatDoNotDescribeTheBuffers) {
  run(2, [](Group& group) {
    const DeviceArray<std::uint32_t> data(group, pattern(1, 20));
    const auto a = data.span().first(5);
    const auto b = data.span().last(5);
    const auto refused = [](const std::function<void()>& call, const char* phrase) {
      return throws<InvalidArgument>(call, {phrase});
    };
    if (group.rank() == 0) {
      EXPECT_TRUE(refused([&] { group.all_gather_v(a, b, Counts{5}); }, "a count for each of 2 ranks"));
      EXPECT_TRUE(refused([&] { group.all_gather_v(a, b, Counts{5, 1}); }, "add up to 6"));
      EXPECT_TRUE(refused([&] { group.all_gather_v(a, b, Counts{2, 3}); }, "gives itself 5 elements"));
      EXPECT_TRUE(refused([&] { group.all_gather_v(a, b, Counts{6, ~std::size_t{0}}); }, "cannot have"));
      EXPECT_TRUE(refused([&] { group.all_gather_v(b.last(2), b, Counts{2, 3}); }, "overlap"));
      EXPECT_TRUE(refused([&] { group.all_to_all_v(a, Counts{1, 4}, b, Counts{2, 3}); }, "gives itself 1"));
      EXPECT_TRUE(refused(
          [&] {
            group.all_to_all_v(a, Counts{1, 4}, a.first(4), Counts{1, 3});
          },
          "same counts"));
    }
    EXPECT_EQ(sum_over(group, 1), 2);
    EXPECT_EQ(data.values(), pattern(1, 20));
  });
}

TEST_P(UnevenGraphs, ReplayWithNewData) {
  run(5, [](Group& group) {
    Caller<std::uint32_t> caller(group, 1'100'000);
    for (const Memory memory : memories) {
      const Case call{false, random_counts(3, 200'000), memory};
      EXPECT_TRUE(caller.run(call));
      const Replay replay(group, [&](Stream stream) { caller.call(stream); });
      for (int i = 0; i < 3; ++i) {
        caller.prepare(call);
        replay.run();
        EXPECT_TRUE(caller.is_right());
      }
    }
  });
}

}  // namespace
}  // namespace peerloom::test
