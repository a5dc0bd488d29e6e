#pragma once

// The kernels behind `Halo`, which run a table of steps.
//
// A call first sends all that needs no room to be made: headers, packets, and a chunk for each slot. Then it
// takes the steps in turn. All ranks have their steps, and the chunks of each, in one order, in which each
// wait comes after what ends it. So any number of blocks can share them, and neighbours need not have as
// many.

#include "peerloom/device/detail/halo_frame.hpp"
#include "peerloom/device/detail/halo_long.hpp"
#include "peerloom/device/detail/halo_short.hpp"

namespace peerloom::detail::halo {

/// The steps, of which a block holds a few at a time.
class Steps {
  static constexpr u32 window = 16;

 public:
  PEERLOOM_INLINE explicit Steps(const Launch& launch) : launch_(launch) { hold(launch, 0); }

  /// Calls `visit(step, lane)` for each. The block has a share in the step if its lane is below `lanes`.
  template <class Visit>
  PEERLOOM_INLINE void each(Visit&& visit) const {
#pragma unroll 1
    for (u32 i = 0; i < launch_.step_count; ++i) {
      if (launch_.step_count > window && i % window == 0) [[unlikely]] {
        block_barrier();
        hold(launch_, i);
      }
      const Step& step = block_storage<Step, window>()[i % window];
      visit(step, block_index() - step.first_block + (block_index() < step.first_block ? block_count() : 0));
    }
  }

 private:
  static PEERLOOM_INLINE void hold(const Launch& launch, u32 first) {
    const u32 count = launch.step_count - first < window ? launch.step_count - first : window;
    const auto* const table = reinterpret_cast<const Vector*>(launch.steps + first);
    auto* const held = reinterpret_cast<Vector*>(block_storage<Step, window>());
#pragma unroll 1
    for (u32 i = thread_index(); i < count * u32{sizeof(Step) / sizeof(Vector)}; i += thread_count()) {
      const Vector part = load<Vector>(reinterpret_cast<const char*>(table + i));
      copy_bits(held + i, &part);
    }
    block_barrier();
  }

  const Launch& launch_;
};

/// Waits until the peer is done with a face that was on offer.
PEERLOOM_INLINE void withdraw(Call& call, const Side& out) {
  u64* const fetched = &call.own(out).fetched[out.operand];
  call.await_flag(out.peer, fetched, out.bytes);
  store_relaxed(fetched, 0);
}

template <bool Sums>
PEERLOOM_INLINE void run(const Launch& launch) {
  // No kernel writes the table, so it can be read while the one before is ending.
  const Steps steps(launch);
  Call call = next_call(launch);
  if (launch.starts) {
    steps.each([&](const Step& step, u32 lane) {
      if (lane >= step.lanes) return;
      if (step.out.path == Side::packets) send_packets<Sums>(call, step.out, lane);
      if (step.out.path > Side::packets) call.given_up = begin_long<Sums>(call, step, lane);
    });
  }
  if (!launch.finishes) return;
  finish(call, [&] {
    u32 meetings = 0;
    steps.each([&](const Step& step, u32 lane) {
      if (Sums && step.follows_all != 0) call.given_up = meet(call, ++meetings);
      if (lane >= step.lanes) return;
      if (step.in.path == Side::packets) receive_packets<Sums>(call, step.in, lane);
      if (step.is_long != 0) call.given_up = complete_long<Sums>(call, step, lane);
    });
    if (launch.offers) {
      steps.each([&](const Step& step, u32 lane) {
        if (step.out.path == Side::offer && lane == 0 && from_last() == 0) withdraw(call, step.out);
      });
    }
    return meetings;
  });
}

}  // namespace peerloom::detail::halo

/// A source has one of the two, so that only that one is compiled.
#define PEERLOOM_HALO_KERNEL(sums)                                          \
  PEERLOOM_KERNEL(peerloom::detail::most_threads)                           \
  void run_halo(PEERLOOM_PARAMETER peerloom::detail::halo::Launch launch) { \
    peerloom::detail::halo::run<sums>(launch);                              \
  }
