#pragma once

// Waits that always end. They never trap: a thread that gives up says why in the mailbox, and returns.

#include "peerloom/device/detail/packet.hpp"

namespace peerloom::detail {

/// Returns whether `ready()` came true. Now and then it asks `hopeless(start of the wait)`.
template <class Ready, class Hopeless>
PEERLOOM_INLINE bool await(const Identity& self, Ready&& ready, Hopeless&& hopeless) {
  u64 since = 0;
#pragma unroll 1
  for (u32 spins = 1; !ready(); ++spins) {
    if (relax(spins)) [[unlikely]] {
      if (since == 0) since = now_ns(self);
      if (hopeless(since)) return false;
    }
  }
  return true;
}

PEERLOOM_INLINE u64* arena_word(const Identity& self, u64 offset) {
  return reinterpret_cast<u64*>(self.arena + offset);
}

/// The first fault of a rank is the one that the host hears of. `annotate` writes what else goes with it.
template <class Annotate>
PEERLOOM_INLINE void report(const Identity& self, const Fault& fault, Annotate&& annotate) {
  if (fetch_or(arena_word(self, arena::fault_claim), 1) != 0) return;
  self.mailbox->fault = fault;
  annotate(*self.mailbox);
  store_release(&self.mailbox->faulted, 1);  // Pairs with the host's load in `DeviceHealth::poll`.
}

PEERLOOM_INLINE void report(const Identity& self, const Fault& fault) {
  report(self, fault, [](Mailbox& /*mailbox*/) {});
}

/// An abort takes the claim too, so that later kernels see it without asking the host.
PEERLOOM_INLINE bool has_failed(const Identity& self) {
  u64* claim = arena_word(self, arena::fault_claim);
  if (load_relaxed(claim) != 0) return true;
  if (load_relaxed(&self.mailbox->abort) == 0) return false;
  store_relaxed(claim, 1);
  return true;
}

/// Whether a kernel of this rank has found the group failed.
PEERLOOM_INLINE bool has_given_up(const Identity& self) {
  return load_relaxed(arena_word(self, arena::fault_claim)) != 0;
}

/// Meanwhile it tells the host what is awaited, for whichever rank times out first.
PEERLOOM_INLINE bool is_overdue(const Identity& self, u64 since, Stall stall = {}) {
  constexpr long long stall_ns = 20'000'000;
  // Signed, since the driver may set the clock back.
  const auto waited = static_cast<long long>(now_ns(self) - since);
  Mailbox& mailbox = *self.mailbox;
  if (waited >= stall_ns && load_relaxed(&mailbox.stalled) == 0) {
    store_relaxed(&mailbox.stall.call[0], stall.call[0]);
    store_relaxed(&mailbox.stall.call[1], stall.call[1]);
    store_relaxed(&mailbox.stall.ranks, stall.ranks);
    store_release(&mailbox.stalled, 1);  // Pairs with the load in `DeviceHealth::show_stall`.
  }
  return waited >= static_cast<long long>(load_relaxed(&mailbox.timeout_ns));
}

PEERLOOM_INLINE u64 set_of(int rank) { return rank < 0 ? 0 : 1ULL << rank; }

PEERLOOM_INLINE u32 half_offset(u32 call) { return arena::halves + (call & 1) * arena::half_bytes; }

/// The header that `sender` writes into an arena.
PEERLOOM_INLINE Vector* header_in(char* arena_start, u32 call, u32 sender) {
  return reinterpret_cast<Vector*>(arena_start + (half_offset(call) + sender * u32{arena::header_bytes}));
}

PEERLOOM_COLD void report_call(const Launch& launch, Fault::Kind kind, int peer, u64 absent = 0,
                               u64 first = 0, u64 second = 0) {
  report(launch.self, {kind, peer, absent, {launch.call[0], launch.call[1]}, {first, second}});
}

/// Whether a wait within a call can no longer end well. `due` is the rank that it waits for, or -1.
PEERLOOM_COLD bool is_hopeless(const Launch& launch, u32 call, int due, u64 since) {
  const Identity& self = launch.self;
  if (has_failed(self)) return true;
  // Before the headers: a rank that has left has sent all that it ever will.
  const u64 left = load_acquire(&self.mailbox->left);
  u64 absent = 0;
#pragma unroll 1
  for (int peer = 0; peer < self.ranks; ++peer) {
    if (peer == self.rank) continue;
    const Vector* header = header_in(self.arena, call, peer);
    const Vector first = load_relaxed(header);
    const Vector second = load_relaxed(header + 1);
    if (!has_arrived(first, call) || !has_arrived(second, call)) {
      absent |= 1ULL << peer;
      if ((left >> peer & 1) == 0) continue;
      report_call(launch, Fault::left, peer);
      return true;
    }
    if (payload_of(first) != launch.call[0] || payload_of(second) != launch.call[1]) {
      report_call(launch, Fault::mismatch, peer, 0, payload_of(first), payload_of(second));
      return true;
    }
  }
  if (!is_overdue(self, since, {{launch.call[0], launch.call[1]}, absent != 0 ? absent : set_of(due)}))
    return false;
  report_call(launch, Fault::timeout, due, absent);
  return true;
}

}  // namespace peerloom::detail
