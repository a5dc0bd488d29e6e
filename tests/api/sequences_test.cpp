// Any call may follow any other, however far apart the ranks are, and across the wrap of the call counter.

#include <cstdint>
#include <deque>
#include <limits>
#include <random>
#include <thread>
#include <vector>

#include "api/internals.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Sequences, usual_modes);
PEERLOOM_RANK_SUITE(CounterWrap, usual_modes);

/// Draws the same calls on every rank, in places and after delays that differ between ranks.
class RandomCalls {
 public:
  static constexpr std::size_t most_elements = 1 << 17;

  /// Without `varied`, roots and factors stay the same, since on a GPU each is more kernels to compile.
  RandomCalls(std::uint32_t seed, int rank, bool varied)
      : shared_(seed), own_(seed + 1 + rank), varied_(varied) {}

  Call next(int ranks) {
    Call call = algorithms_[shared_() % algorithms_.size()];
    if (shared_() % 2 == 0) {
      call.algorithm = {};
      call = call.in(memories[shared_() % 2]);
    }
    const std::size_t limit = most_elements >> (shared_() % 18);
    call.count = shared_() % limit / most_blocks(call.collective, ranks);
    call.data = shared_() % 2 == 0 ? tune::Data::moderate : tune::Data::any_bits;
    if (varied_) call.root = static_cast<int>(shared_() % ranks);
    if (varied_ && reduces(call.collective)) call.scaling = static_cast<Scaling>(shared_() % 3);
    call.omits_unused = own_() % 2 == 0;
    // Only in an all-to-all can working in place change the plan.
    call.in_place = (call.collective == Collective::all_to_all ? shared_() : own_()) % 2 == 0;
    call.input.offset = own_() % 8;
    call.output.offset = own_() % 8;
    return call;
  }

  bool barrier_is_next() { return shared_() % 16 == 0; }

  void maybe_delay() {
    if (own_() % 16 == 0) std::this_thread::sleep_for(std::chrono::microseconds(own_() % 2'000));
  }

 private:
  std::vector<Call> algorithms_ = calls_of_every_algorithm();
  std::mt19937 shared_;
  std::mt19937 own_;
  bool varied_;
};

/// Calls come in bursts with nothing in between, since checking one gives the peers time to catch up.
void expect_random_calls_exact(Group& group, std::uint32_t seed, int bursts) {
  std::deque<Trial> trials;
  for (std::uint32_t i = 0; i < 6; ++i) {
    trials.emplace_back(group, RandomCalls::most_elements * sizeof(float), 8 * seed + i);
  }
  const Backend backend = group.device().backend();
  RandomCalls random(seed, group.rank(),
                     backend == Backend::cpu || (backend == Backend::cuda && group.size() == 2));
  for (int burst = 0; burst < bursts; ++burst) {
    for (Trial& trial : trials) trial.prepare(random.next(group.size()));
    for (Trial& trial : trials) {
      random.maybe_delay();
      if (random.barrier_is_next()) group.barrier(group.stream());
      trial.call(group.stream());
    }
    group.synchronize();
    for (Trial& trial : trials) ASSERT_TRUE(trial.check()) << "in burst " << burst;
  }
}

TEST_P(Sequences, RandomCallsWithRandomDelaysStayExact) {
  options().staging_bytes = mib;
  for (const int size : on_sycl() ? std::vector{3} : std::vector{2, 3, 8}) {
    run(size, [](Group& group) { expect_random_calls_exact(group, 100 * group.size(), 60); });
  }
}

TEST_P(Sequences, ThousandsOfCallsEachFeedTheNext) {
  run(3, [](Group& group) {
    const DeviceArray<std::uint32_t> data(group, std::vector<std::uint32_t>(9, 1));
    std::uint32_t expected = 1;
    for (int i = 0; i < 3'000; ++i) {
      if (i % 500 == group.rank()) linger(std::chrono::milliseconds(5));
      group.all_reduce(data, data, Reduce::sum, {.stream = group.stream()});
      expected *= 3;
    }
    group.synchronize();
    EXPECT_EQ(data.values(), std::vector<std::uint32_t>(9, expected));
  });
}

TEST_P(Sequences, ARankMayRunAheadThroughEmptyCalls) {
  run(3, [](Group& group) {
    Trial trial(group, kib);
    EXPECT_TRUE(trial.run({.count = 0}));
    if (group.rank() == 1) linger(std::chrono::milliseconds(300));
    for (int i = 0; i < 1'000; ++i) trial.call(group.stream());
    EXPECT_TRUE(trial.run({.count = 5}));
  });
}

TEST_P(Sequences, ASenderThatRunsAheadOverwritesNothingThatALatePeerStillNeeds) {
  options().staging_bytes = mib;
  run(3, [](Group& group) {
    std::deque<Trial> trials;
    for (std::uint32_t i = 0; i < 7; ++i) trials.emplace_back(group, mib, i);
    for (Call call : calls_of_every_algorithm()) {
      if (!is_rooted(call.collective)) continue;
      const int receiver = only_root_has_input(call.collective) ? 2 : call.root;
      for (const std::size_t count : {3, 80'021}) {
        call.count = count;
        // A first call on a GPU waits for all ranks.
        EXPECT_TRUE(trials[0].run(call));
        for (Trial& trial : trials) trial.prepare(call);
        if (group.rank() == receiver) linger(std::chrono::milliseconds(10));
        for (Trial& trial : trials) trial.call(group.stream());
        group.synchronize();
        for (Trial& trial : trials) EXPECT_TRUE(trial.check());
      }
    }
  });
}

constexpr std::uint32_t last_call = std::numeric_limits<std::uint32_t>::max();

TEST_P(CounterWrap, RandomCallsStayExactAcrossIt) {
  options().staging_bytes = mib;
  run(3, [](Group& group) {
    // Signed arithmetic would go wrong at the first, and unsigned at the second.
    for (const std::uint32_t wrap : {last_call / 2, last_call}) {
      Internals::engine(group).skip_to_call(wrap - 40);
      expect_random_calls_exact(group, 7, 15);
    }
  });
}

/// Leaves large packet messages of early calls where tiny ones do not reach, and sends large ones again when
/// the same numbers come round. A rank that took the old packets for new would not wait for the late one.
void expect_old_packets_ignored(Group& group, Call call, std::uint32_t large_from) {
  Trial trial(group, 64 * kib);
  const int late = only_root_has_input(call.collective) ? call.root : 1;
  const auto run_calls = [&](std::size_t count, std::uint32_t calls) {
    call.count = count;
    for (std::uint32_t i = 0; i < calls; ++i) {
      trial.prepare(call);
      if (count > 1 && group.rank() == late) linger(std::chrono::milliseconds(3));
      trial.call();
      EXPECT_TRUE(trial.check());
    }
  };
  run_calls(1, 1);
  // The CPU's 64-bit numbers never come round, and a skip this short would overwrite the start of its log.
  if (group.device().backend() != Backend::cpu) Internals::engine(group).skip_to_call(30);
  run_calls(1'000, 2);
  Internals::engine(group).skip_to_call(last_call - 3);
  run_calls(1, 4 + large_from);
  run_calls(1'000, 2);
}

TEST_P(CounterWrap, PacketsFromBeforeItAreNotTakenForNew) {
  for (const Call& call : calls_of_every_algorithm()) {
    if (!call.algorithm.ends_with("packets") || (on_sycl() && call.collective != Collective::all_reduce))
      continue;
    // Only the first large calls after the wrap can meet old packets, and the numbering may slip by a few.
    for (std::uint32_t large_from = 27; large_from <= 33; large_from += 2) {
      run(2, [&](Group& group) { expect_old_packets_ignored(group, call, large_from); });
    }
  }
}

}  // namespace
}  // namespace peerloom::test
