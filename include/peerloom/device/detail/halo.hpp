#pragma once

// The kernels behind `Halo`, which run a table of steps.
//
// A call first sends all that needs no room to be made: headers, packets, and a chunk for each slot. Then it
// takes the steps in turn. All ranks have their steps, and the chunks of each, in one order, in which each
// wait comes after what ends it. So any number of blocks can share them, and neighbours need not have as
// many.

#include "peerloom/device/detail/halo_long.hpp"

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

/// Calls `visit(offset, bytes from there to the face's end)` for each of this thread's packets.
template <class Visit>
PEERLOOM_INLINE void for_packets(const Side& side, u32 lane, Visit&& visit) {
  const auto bytes = static_cast<u32>(side.bytes);
  const auto stretch = static_cast<u32>(side.stretch);
  const u32 end = (lane + 1) * stretch < bytes ? (lane + 1) * stretch : bytes;
#pragma unroll 1
  for (u32 offset = lane * stretch + thread_index() * packet_payload; offset < end;
       offset += thread_count() * packet_payload) {
    visit(offset, bytes - offset);
  }
}

template <bool Sums>
PEERLOOM_INLINE void send_packets(const Call& call, const Side& out, u32 lane) {
  const Walker face(call.strand_of(out));
  for_packets(out, lane, [&](u32 offset, u32 left) {
    const u64 payload = gather<Sums>(face, offset, left, out.layers);
    if (!call.given_up)
      store_relaxed(packet_at({call.in_half(out.peers_port) + out.offset}, offset),
                    pack(payload, call.number));
  });
#pragma unroll 1
  for (u32 i = from_last(); lane == 0 && i < label_words; i += thread_count())
    call.send_word(out, i, out.header.label[i]);
}

template <bool Sums>
PEERLOOM_INLINE void receive_packets(Call& call, const Side& in, u32 lane) {
  if (lane == 0 && from_last() == 0) call.receive_word(in, 0);
  const Walker face(call.strand_of(in));
  for_packets(in, lane, [&](u32 offset, u32 left) {
    char* const first = Sums ? nullptr : face.at(offset);
    const u64 payload =
        call.await_packet(in.peer, packet_at({call.in_half(in.own_port) + in.offset}, offset));
    if (!call.given_up) scatter<Sums>(face, first, offset, left, payload, in.layers.sum);
  });
}

/// Waits until the peer is done with a face that was on offer.
PEERLOOM_INLINE void withdraw(Call& call, const Side& out) {
  u64* const fetched = &call.own(out).fetched[out.operand];
  call.await_flag(out.peer, fetched, out.bytes);
  store_relaxed(fetched, 0);
}

template <bool Sums>
PEERLOOM_INLINE void finish(Call& call, const Steps& steps) {
  const Launch& launch = call.launch;
  // The host cannot rule out that a graph's replay runs beside another call.
  const bool claims = from_last() == (lone_thread ? 0 : 1);
  const u64 found = claims ? fetch_or(counter_of(launch, block_index()), arena::running) : 0;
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
  if (claims && ((found & arena::running) != 0 || static_cast<u32>(found) == call.number)) [[unlikely]] {
    report_wait(launch, Fault::overlap, launch.self.rank);
    call.given_up = true;
  }
  if (call.number >= 0xfffffffe) [[unlikely]] {
    call.given_up = meet(call, ++meetings);
    scrub(call);
  }
  if (!call.join() && from_last() == 0) stop_later_calls(launch.self);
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

template <bool Sums>
PEERLOOM_INLINE void run(const Launch& launch) {
  // No kernel writes the table, so it can be read while the one before is ending.
  const Steps steps(launch);
  follow_previous_kernel();
  const u32 next = static_cast<u32>(load_relaxed(counter_of(launch, block_index()))) + 1;
  Call call{launch, next == 0 ? 2 : next, load_relaxed(arena_word(launch.self, arena::fault_claim)) != 0};
  if (launch.starts) {
    steps.each([&](const Step& step, u32 lane) {
      if (lane >= step.lanes) return;
      if (step.out.path == Side::packets) send_packets<Sums>(call, step.out, lane);
      if (step.out.path > Side::packets) call.given_up = begin_long<Sums>(call, step, lane);
    });
  }
  if (launch.finishes) finish<Sums>(call, steps);
}

}  // namespace peerloom::detail::halo

/// A source has one of the two, so that only that one is compiled.
#define PEERLOOM_HALO_KERNEL(sums)                                          \
  PEERLOOM_KERNEL(peerloom::detail::most_threads)                           \
  void run_halo(PEERLOOM_PARAMETER peerloom::detail::halo::Launch launch) { \
    peerloom::detail::halo::run<sums>(launch);                              \
  }
