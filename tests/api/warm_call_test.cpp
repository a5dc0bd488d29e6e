// What a warm call costs: no allocation, and for large messages no more traffic than its collective needs.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <optional>

#include "api/internals.hpp"
#include "base/names.hpp"
#include "peerloom/halo.hpp"
#include "support/fixture.hpp"
#include "support/trial.hpp"
#include "support/tuning.hpp"

namespace {

thread_local std::size_t allocations = 0;

void* counted(std::size_t bytes, std::size_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (::posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), bytes) != 0)
    throw std::bad_alloc();
  return memory;
}

}  // namespace

// The forms for arrays call these.
void* operator new(std::size_t bytes) { return counted(bytes, 1); }
// A sanitizer's own would not, and its memory cannot be given to `free`.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(std::size_t bytes, std::align_val_t to) {
  return counted(bytes, static_cast<std::size_t>(to));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  std::free(memory);
}

namespace peerloom::test {
namespace {

// DPC++ itself allocates for every launch.
PEERLOOM_RANK_SUITE(WarmCall, (std::array{cpu_threads, cpu_processes, cuda_threads}));
PEERLOOM_RANK_SUITE(DefaultPlan, thread_modes);

template <class Action>
std::size_t allocations_of(const Action& action) {
  const std::size_t before = allocations;
  action();
  return allocations - before;
}

TEST_P(WarmCall, OfACollectiveAllocatesNothingAtAnyCount) {
  options().staging_bytes = mib;
  run(3, [](Group& group) {
    EXPECT_GT(allocations_of([&] { group.allocate_bytes(8); }), 0U)
        << "the library's allocations go uncounted";
    Trial trial(group, 4 * mib);
    std::vector<Call> calls = calls_of_every_algorithm();
    for (const Collective collective : values_of<Collective>()) {
      calls.push_back({.collective = collective, .root = 2, .omits_unused = true});
    }
    calls.push_back({.scaling = Scaling::number});
    calls.push_back({.algorithm = "two_shot_staged", .scaling = Scaling::element});
    for (Call call : calls) {
      call.count = 1'000;
      EXPECT_TRUE(trial.run(call));
      // By default, another count may well mean another algorithm.
      for (const std::size_t count :
           call.algorithm.empty() ? std::vector{1'000} : std::vector{3, 1'000, 300'007}) {
        call.count = count;
        trial.prepare(call);
        EXPECT_EQ(allocations_of([&] { trial.call(); }), 0U) << call;
        EXPECT_EQ(allocations_of([&] { trial.call(group.stream()); }), 0U) << call;
        EXPECT_EQ(allocations_of([&] { group.synchronize(); }), 0U) << call;
      }
    }
  });
}

TEST_P(WarmCall, ByATunedPlanAllocatesNothing) {
  run(2, [](Group& group) {
    force(group, false, {.algorithm = "one_shot", .piece_bytes = 8 << 10});
    Trial trial(group, mib);
    EXPECT_TRUE(trial.run({.count = 1}));
    trial.prepare({.count = 100'003});
    EXPECT_EQ(allocations_of([&] { trial.call(); }), 0U);
    EXPECT_TRUE(trial.check());
  });
}

TEST_P(WarmCall, WithMessagesOrACountPerRankAllocatesNothing) {
  run(2, [](Group& group) {
    const Symmetric<float> memory = group.allocate<float>(20'000);
    const std::span<float> from = memory.local().first(9'000);
    const std::span<float> to = memory.local().last(9'000);
    const std::array<std::size_t, 2> counts{4'500, 4'500};
    const auto calls = [&] {
      group.send_receive(std::array{Send{from, 1 - group.rank()}}, std::array{Receive{to, 1 - group.rank()}});
      group.all_to_all_v(from, counts, to, counts);
    };
    calls();
    EXPECT_EQ(allocations_of(calls), 0U);
  });
}

TEST_P(WarmCall, OfAHaloAllocatesNothing) {
  run(2, [](Group& group) {
    Halo halo(group, {{0, 2, 1, 1, Boundary::periodic}, {1}});
    const Symmetric<float> memory = group.allocate<float>(400'000);
    const auto calls = [&] {
      for (const std::int64_t columns : {10, 100'000}) {
        const Tensor padded = Tensor::of(memory.local().data(), {4, columns});
        halo.exchange(padded);
        halo.adjoint(padded, group.stream());
        halo.start(padded);
        halo.finish();
      }
    };
    calls();
    EXPECT_EQ(allocations_of(calls), 0U);
  });
}

TEST_P(WarmCall, OfTheOneSidedKindAllocatesNothing) {
  run(2, [](Group& group) {
    const Symmetric<std::uint64_t> memory = group.allocate<std::uint64_t>(3);
    const std::span<std::uint64_t> words = memory.local();
    const auto calls = [&](std::optional<Stream> stream) {
      const int peer = 1 - group.rank();
      group.put_signal(words.subspan(1, 1), words.first(1), &words[2], Signal::add, 1, peer, stream);
      group.wait_signal(&words[2], Compare::greater, 0, stream);
      group.barrier(stream);
      group.get(words.first(1), words.subspan(1, 1), peer, stream);
      group.barrier(stream);
      group.status().check();
    };
    calls({});
    EXPECT_EQ(allocations_of([&] { calls({}); }), 0U);
    EXPECT_EQ(allocations_of([&] { calls(group.stream()); }), 0U);
  });
}

TEST_P(DefaultPlan, ForALargeAllReduceMovesTheFewestBytesAndCopiesNoSymmetricBuffer) {
  for (const int size : {2, 3, 8}) {
    run(size, [](Group& group) {
      const Symmetric<float> symmetric = group.allocate<float>(2 * mib);
      const Buffer plain = group.device().allocate(symmetric.window().bytes());
      const auto algorithm_for = [&](void* memory) {
        const View data(memory, symmetric.size(), DataType::float32);
        return Internals::engine(group).algorithm_for({.input = data, .output = data});
      };
      EXPECT_EQ(algorithm_for(symmetric.local().data()), "two_shot_direct");
      const bool shares = group.device().backend() == Backend::cuda && group.size() > 2;
      EXPECT_EQ(algorithm_for(plain.data()), shares ? "two_shot_shared" : "two_shot_staged");
    });
  }
}

}  // namespace
}  // namespace peerloom::test
