#pragma once

// How a block begins and ends a call of a halo, whatever it moves.

#include "peerloom/device/detail/halo_call.hpp"

namespace peerloom::detail::halo {

PEERLOOM_INLINE u64* counter_of(const Launch& launch, u32 block) {
  return reinterpret_cast<u64*>(launch.memory + memory::counters) + block;
}

PEERLOOM_INLINE u64* arrivals_in(const Launch& launch, u32 call) {
  return reinterpret_cast<u64*>(launch.memory + memory::arrivals) + call % 2;
}

/// The launch's blocks wait for each other, for the `count`-th time. Returns whether they have given up.
PEERLOOM_COLD bool meet(Call call, u32 count) {
  if (call.join() && from_last() == 0) {
    const Identity& self = call.launch.self;
    u64* const arrived = arrivals_in(call.launch, call.number);
    add_release(arrived, 1);
    const auto all_here = [&] { return load_acquire(arrived) >= u64{count} * block_count(); };
    call.given_up = !await(self, all_here, [&](u64 since) {
      // Twice the time, so that a block that waits for a peer is the one to name it.
      if (is_overdue(self, since + load_relaxed(&self.mailbox->timeout_ns)))
        report_wait(call.launch, Fault::timeout, self.rank);
      return has_failed(self);
    });
  }
  return !call.join();
}

/// As that of a collective: no peer writes this half again before this rank has started its next call.
PEERLOOM_COLD void scrub(const Call call) {
  char* const half = call.in_half(call.launch.memory + memory::halves);
#pragma unroll 1
  for (u64 offset = (block_index() * thread_count() + thread_index()) * sizeof(Vector);
       offset < call.launch.half_bytes; offset += block_count() * thread_count() * sizeof(Vector)) {
    store(half + offset, Vector{0, 0});
  }
  fence();
}

/// Once the kernel before has ended.
PEERLOOM_INLINE Call next_call(const Launch& launch) {
  follow_previous_kernel();
  const u32 next = static_cast<u32>(load_relaxed(counter_of(launch, block_index()))) + 1;
  return {launch, next == 0 ? 2 : next, has_given_up(launch.self)};
}

/// Ends a call, whose steps `receive()` takes. That returns how often the blocks have met.
template <class Receive>
PEERLOOM_INLINE void finish(Call& call, Receive&& receive) {
  const Launch& launch = call.launch;
  // The host cannot rule out that a graph's replay runs beside another call.
  const bool claims = from_last() == (lone_thread ? 0 : 1);
  const u64 found = claims ? fetch_or(counter_of(launch, block_index()), arena::running) : 0;
  const u32 meetings = receive();
  if (claims && ((found & arena::running) != 0 || static_cast<u32>(found) == call.number)) [[unlikely]] {
    report_wait(launch, Fault::overlap, launch.self.rank);
    call.given_up = true;
  }
  if (call.number >= 0xfffffffe) [[unlikely]] {
    call.given_up = meet(call, meetings + 1);
    scrub(call);
  }
  call.join();
  // No sooner: the next kernel could take the room that a peer on this GPU needs to end this call.
  admit_next_kernel();
  if (block_index() == 0 && from_last() == 0) store_relaxed(arrivals_in(launch, call.number + 1), 0);
    // A later launch may have more blocks than this one, so their counters are kept up too.
#pragma unroll 1
  for (u32 block = block_index() + from_last() * block_count(); block < launch.counters;
       block += thread_count() * block_count()) {
    store_relaxed(counter_of(launch, block), call.number);
  }
}

}  // namespace peerloom::detail::halo
