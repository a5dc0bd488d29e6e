#pragma once

#include "peerloom/device/detail/errand.hpp"
#include "peerloom/device/detail/face.hpp"

namespace peerloom::detail::halo {

PEERLOOM_COLD void report_wait(const Launch& launch, Fault::Kind kind, int peer) {
  const u64 named = static_cast<u64>(peer) << Launch::peer_shift;
  report(launch.self, {kind, peer, 0, {launch.call[0], launch.call[1] | named}, {}});
}

/// The first word of the peer's label has come, and is not the one that was due.
PEERLOOM_COLD void report_mismatch(const Launch& launch, const Side& in, const Vector* header, u32 call) {
  const auto complete = [&] {
    bool all = true;
#pragma unroll 1
    for (u32 i = 0; i < label_words; ++i) all &= has_arrived(load_relaxed(header + i), call);
    return all;
  };
  const auto hopeless = [&](u64 since) { return has_failed(launch.self) || is_overdue(launch.self, since); };
  if (!await(launch.self, complete, hopeless)) return report_wait(launch, Fault::timeout, in.peer);
  report(launch.self, {Fault::halo_mismatch, in.peer, 0, {}, {}}, [&](Mailbox& mailbox) {
#pragma unroll 1
    for (u32 i = 0; i < label_words; ++i) {
      mailbox.labels[0][i] = in.header.label[i];
      mailbox.labels[1][i] = payload_of(load_relaxed(header + i));
    }
  });
}

/// Waits until the word holds `value` in the bits of `mask`, and returns whether it came to.
PEERLOOM_COLD bool await_word(const Launch& launch, int peer, const u64* word, u64 mask, u64 value) {
  const auto ready = [&] { return (load_relaxed(word) & mask) == value; };
  return await(launch.self, ready, [&](u64 since) {
    if (has_failed(launch.self)) return true;
    // Before the last look: a rank that has left has sent all that it ever will.
    const bool left = (load_acquire(&launch.self.mailbox->left) >> peer & 1) != 0;
    const Stall stall{{launch.call[0], launch.call[1]}, set_of(peer)};
    if (ready() || (!left && !is_overdue(launch.self, since, stall))) return false;
    report_wait(launch, left ? Fault::left : Fault::timeout, peer);
    return true;
  });
}

/// The last threads of a block see to headers and flags, since a short face leaves them idle.
PEERLOOM_INLINE u32 from_last() { return thread_count() - 1 - thread_index(); }

/// One thread's part in a call of a halo: the call's number and memory, its waits, and giving up.
struct Call {
  const Launch& launch;
  /// As that of a collective.
  u32 number;
  bool given_up;

  PEERLOOM_INLINE char* in_half(char* first_half) const {
    return first_half + number % 2 * launch.half_bytes;
  }
  PEERLOOM_INLINE Port& own(const Side& side) const {
    return *reinterpret_cast<Port*>(in_half(side.own_port));
  }
  PEERLOOM_INLINE Port& peers(const Side& side) const {
    return *reinterpret_cast<Port*>(in_half(side.peers_port));
  }
  PEERLOOM_INLINE Strand strand_of(const Side& side) const {
    return {launch.tensors[side.tensor], &side.header.face};
  }

  /// A barrier, after which all threads have given up if any has. Returns whether they go on.
  PEERLOOM_INLINE bool join() {
    given_up = block_any(given_up);
    return !given_up;
  }

  /// Returns the payload, unless it gives up.
  PEERLOOM_INLINE u64 await_packet(int peer, const Vector* place) {
    // A wait that is soon over calls nothing, which keeps the registers of a short call to itself.
    constexpr u32 quick_polls = lone_thread ? 1 : 256;
    Vector packet{};
#pragma unroll 1
    for (u32 polls = 1; !given_up && !has_arrived(packet = load_relaxed(place), number); ++polls) {
      if (polls < quick_polls) [[likely]]
        continue;
      const u64* const lacking = packet.low >> 32 != number ? &place->low : &place->high;
      given_up = !await_word(launch, peer, lacking, ~0ULL << 32, u64{number} << 32);
    }
    return payload_of(packet);
  }

  /// Waits until the word has that value, and sees what was written before its release.
  PEERLOOM_INLINE void await_flag(int peer, const u64* word, u64 value) {
    if (given_up || load_acquire(word) == value) return;
    given_up = !await_word(launch, peer, word, ~0ULL, value);
    load_acquire(word);
  }

  PEERLOOM_INLINE void send_word(const Side& out, u32 i, u64 word) const {
    if (!given_up)
      store_relaxed(reinterpret_cast<Vector*>(peers(out).headers[out.operand]) + i, pack(word, number));
  }

  /// Word `i` of the peer's header. It gives up if that is the first, and not the one that is due.
  PEERLOOM_INLINE u64 receive_word(const Side& in, u32 i) {
    const auto* const header = reinterpret_cast<const Vector*>(own(in).headers[in.operand]);
    const u64 word = await_packet(in.peer, header + i);
    if (i == 0 && !given_up && word != in.header.label[0]) [[unlikely]] {
      report_mismatch(launch, in, header, number);
      given_up = true;
    }
    return word;
  }
};

}  // namespace peerloom::detail::halo
