#pragma once

// Copies and reductions whose operands may be packets. Any payload is allowed: the call's number has a
// place of its own in each word, so data is never taken for it.

#include "peerloom/device/detail/move.hpp"

namespace peerloom::detail {

PEERLOOM_INLINE Vector pack(u64 payload, u32 call) {
  const u64 flag = u64{call} << 32;
  return {flag | static_cast<u32>(payload), flag | payload >> 32};
}

/// Zero if both words carry the call's number.
PEERLOOM_INLINE u32 stray_bits(Vector packet, u32 call) {
  return (static_cast<u32>(packet.low >> 32) ^ call) | (static_cast<u32>(packet.high >> 32) ^ call);
}

PEERLOOM_INLINE bool has_arrived(Vector packet, u32 call) { return stray_bits(packet, call) == 0; }

PEERLOOM_INLINE u64 payload_of(Vector packet) { return packet.high << 32 | static_cast<u32>(packet.low); }

/// A packet's worth of plain memory, of which `left` bytes may be touched.
template <class Bits>
PEERLOOM_INLINE u64 load_payload(const char* at, u32 left) {
  if (sizeof(Bits) == packet_payload || (left >= packet_payload && low_bits(at) % packet_payload == 0))
      [[likely]] {
    return load<u64>(at);
  }
  u64 payload = 0;
#pragma unroll 1
  for (u32 i = 0; i < packet_payload && i < left; i += sizeof(Bits))
    payload |= u64{load<Bits>(at + i)} << 8 * i;
  return payload;
}

template <class Bits>
PEERLOOM_INLINE void store_payload(char* at, u32 left, u64 payload) {
  if (sizeof(Bits) == packet_payload || (left >= packet_payload && low_bits(at) % packet_payload == 0))
      [[likely]] {
    store(at, payload);
    return;
  }
#pragma unroll 1
  for (u32 i = 0; i < packet_payload && i < left; i += sizeof(Bits))
    store(at + i, static_cast<Bits>(payload >> 8 * i));
}

PEERLOOM_INLINE Vector* packet_at(Place place, u32 offset) {
  return reinterpret_cast<Vector*>(place.at + offset * (packet_bytes / packet_payload));
}

/// Calls `visit(move, position in the batch, source, whether it has data at offset)`.
template <int Batch, class Visit, int S, int D, int Count>
PEERLOOM_INLINE void for_each_source(const Move<S, D> (&moves)[Count], int first, u32 offset, Visit&& visit) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
#pragma unroll
    for (int s = first; s < first + Batch && s < S; ++s) {
      visit(i, s - first, moves[i].from[s],
            (Count == 1 || offset < moves[i].bytes) && s != moves[i].own_turn);
    }
  }
}

/// Reads sources [first, first + Batch) of each move at `offset`. All packets are polled together, so
/// that they cost one trip to memory and not one each.
template <class Bits, int Batch, class Waiter, int S, int D, int Count>
PEERLOOM_INLINE bool gather_payloads(const Move<S, D> (&moves)[Count], int first, u32 offset, Waiter& waiter,
                                     u64 (&payloads)[Count][Batch]) {
  for_each_source<Batch>(moves, first, offset, [&](int i, int k, Place from, bool due) {
    if (!from.packed && due) payloads[i][k] = load_payload<Bits>(from.at + offset, moves[i].bytes - offset);
  });
  return waiter.await(-1, [&] {
    Vector packets[Count][Batch];
    for_each_source<Batch>(moves, first, offset, [&](int i, int k, Place from, bool) {
      // Reading a packet that is not due costs less than choosing not to.
      if (from.packed) packets[i][k] = load_relaxed(packet_at(from, offset));
    });
    u32 strays = 0;
    for_each_source<Batch>(moves, first, offset, [&](int i, int k, Place from, bool due) {
      if (!from.packed) return;
      strays |= due ? stray_bits(packets[i][k], waiter.call()) : 0;
      payloads[i][k] = payload_of(packets[i][k]);
    });
    return strays == 0;
  });
}

/// Runs independent moves at once. A thread has the same offsets in every move of a plan, so moves need
/// no barrier between them. A thread that has given up stores nothing that a peer could take for a result.
template <class Action, class Waiter, int S, int D, int Count>
PEERLOOM_INLINE void move_packets(const Move<S, D> (&moves)[Count], Waiter& waiter) {
  using Bits = typename Action::Element::Bits;
  constexpr int batch = S < loads_in_flight ? S : loads_in_flight;
  u32 longest = 0;
#pragma unroll
  for (int i = 0; i < Count; ++i) longest = moves[i].bytes > longest ? moves[i].bytes : longest;

#pragma unroll 1
  for (u32 offset = thread_index() * packet_payload; offset < longest;
       offset += thread_count() * packet_payload) {
    u64 own[Count] = {};
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (S > 1 && moves[i].own_turn < S && offset < moves[i].bytes) {
        own[i] = load_payload<Bits>(moves[i].own.at + offset, moves[i].bytes - offset);
      }
    }
    Accumulator<Action, u64> totals[Count];
#pragma unroll
    for (int first = 0; first < S; first += batch) {
      u64 payloads[Count][batch] = {};
      if (!gather_payloads<Bits>(moves, first, offset, waiter, payloads)) return;
#pragma unroll
      for (int i = 0; i < Count; ++i) {
#pragma unroll
        for (int s = first; s < first + batch && s < S; ++s) {
          const bool is_own = s == moves[i].own_turn;
          totals[i].take(is_own ? own[i] : payloads[i][s - first], s == 0,
                         is_own ? moves[i].own.factor : moves[i].from[s].factor);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (offset >= moves[i].bytes) continue;
      const u64 result = totals[i].result();
#pragma unroll
      for (int d = 0; d < D; ++d) {
        const Place to = moves[i].to[d];
        if (to.packed) {
          store_relaxed(packet_at(to, offset), pack(result, waiter.call()));
        } else if (Action::op != Op::copy || to.at != moves[i].from[0].at) {
          store_payload<Bits>(to.at + offset, moves[i].bytes - offset, result);
        }
      }
    }
  }
}

}  // namespace peerloom::detail
