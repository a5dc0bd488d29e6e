#pragma once

// What is behind the operations of kernel.hpp.

#include "peerloom/device/detail/wait.hpp"
#include "peerloom/device/peers.hpp"

namespace peerloom::detail {

using device::Compare;
using device::Packet;
using device::Peers;
using device::Signal;

/// Keeps an argument out of deduction, so that `1` may stand for a 64-bit word.
template <class T>
struct Given {
  using Type = T;
};
template <class T>
using Same = typename Given<T>::Type;

template <class Word>
PEERLOOM_INLINE u64* signal_word(const Word* word) {
  static_assert(sizeof(Word) == 8 && Word(-1) > Word(0), "a signal is an unsigned word of 64 bits");
  return reinterpret_cast<u64*>(const_cast<Word*>(word));
}

/// The unsigned integer of an atomic's size.
template <int Bytes>
struct Unsigned;
template <>
struct Unsigned<4> : Given<u32> {};
template <>
struct Unsigned<8> : Given<u64> {};
template <class T>
using BitsOf = typename Unsigned<sizeof(T)>::Type;

PEERLOOM_INLINE Share thread_alone() { return {0, 1}; }

/// In a block of any shape.
PEERLOOM_INLINE Share whole_block() {
  if constexpr (lone_thread) return thread_alone();
  return {thread_index(0) + thread_count(0) * (thread_index(1) + thread_count(1) * thread_index(2)),
          thread_count(0) * thread_count(1) * thread_count(2)};
}

/// The identity comes by value, so that the caller's can stay in registers.
PEERLOOM_COLD void report_misuse(Identity self, Fault::Kind kind, int peer, u64 first, u64 second,
                                 u64 limit) {
  report(self, {kind, peer, 0, {first, second}, {limit, 0}});
}

PEERLOOM_INLINE char* copy_of(const Peers& peers, int peer) {
  if (peer >= Peers::near_ranks) return load_constant(peers.copies + peer);
  // Picked so that the handle stays in registers.
  char* start = peers.near_copies[0];
#pragma unroll
  for (int i = 1; i < Peers::near_ranks; ++i) start = peer == i ? peers.near_copies[i] : start;
  return start;
}

/// Null, and a failure of the group, unless the elements lie in the window and there is such a peer.
template <class T>
PEERLOOM_INLINE T* reach(const Peers& peers, T* local, u64 count, int peer) {
  const u64 offset = reinterpret_cast<u64>(local) - reinterpret_cast<u64>(peers.local);
  if (static_cast<u32>(peer) < static_cast<u32>(peers.size) && offset <= peers.bytes &&
      count <= (peers.bytes - offset) / sizeof(T)) [[likely]] {
    return reinterpret_cast<T*>(copy_of(peers, peer) + offset);
  }
  report_misuse(peers, Fault::outside_window, peer, offset, count * sizeof(T), peers.bytes);
  return nullptr;
}

/// Out of line, since a copy of it at each call would multiply the time that a kernel takes to compile.
PEERLOOM_COLD void copy_global(char* to, char* from, u64 bytes, Share share) {
  // A move counts bytes in 32 bits.
  constexpr u64 piece = 1 << 30;
#pragma unroll 1
  for (u64 offset = 0; offset < bytes; offset += piece)
    copy_bytes(to + offset, from + offset, static_cast<u32>(bytes - offset < piece ? bytes - offset : piece),
               share);
}

template <class T>
PEERLOOM_INLINE void copy(T* to, const T* from, u64 count, Share share) {
  if (count > 2 * share.count && is_global(to) && is_global(from)) {
    copy_global(reinterpret_cast<char*>(to), reinterpret_cast<char*>(const_cast<T*>(from)), count * sizeof(T),
                share);
    return;
  }
#pragma unroll 1
  for (u64 i = share.index; i < count; i += share.count) to[i] = from[i];
}

/// With no branch, for a comparison that is not known when compiling.
PEERLOOM_INLINE bool holds(u64 word, Compare compare, u64 value) {
  // A digit for each comparison, from the right, with a bit each for less, equal and greater.
  constexpr u32 accepted = 0316452;
  const u32 outcome = word < value ? 0 : word == value ? 1 : 2;
  return (accepted >> (3 * static_cast<u32>(compare) + outcome) & 1) != 0;
}

/// What a wait is for, should it have to be reported.
struct Awaited {
  /// If it lasts too long, and if those who could end it have left.
  Fault::Kind overdue;
  Fault::Kind abandoned;
  u64 words[2];
  /// Any peer can end it; or also this rank's own blocks, so that it is never abandoned.
  static constexpr int any_peer = -1, any_rank = -2;
  /// One of those, or the one rank that can end it.
  int due = any_peer;
};

enum class Outlook : u32 { open, failed, abandoned, overdue };

PEERLOOM_COLD Outlook outlook_of(Identity self, int due, u64 since) {
  if (has_failed(self)) return Outlook::failed;
  const u64 others = ~0ULL >> (most_ranks - self.ranks) & ~(1ULL << self.rank);
  const u64 needed = due == Awaited::any_peer ? others : set_of(due);
  if (needed != 0 && (load_acquire(&self.mailbox->left) & needed) == needed) return Outlook::abandoned;
  return is_overdue(self, since, {{}, set_of(due)}) ? Outlook::overdue : Outlook::open;
}

PEERLOOM_COLD void give_up(Identity self, Awaited awaited, Outlook outlook) {
  const Fault::Kind kind = outlook == Outlook::abandoned ? awaited.abandoned : awaited.overdue;
  if (outlook != Outlook::failed)
    report(self, {kind, awaited.due, 0, {awaited.words[0], awaited.words[1]}, {}});
}

/// Returns whether `ready()` came true. If not, the group has failed or is about to.
template <class Ready>
PEERLOOM_INLINE bool attend(const Identity& self, const Awaited& awaited, Ready&& ready) {
  Outlook outlook = Outlook::open;
  const auto hopeless = [&](u64 since) {
    outlook = outlook_of(self, awaited.due, since);
    return outlook != Outlook::open;
  };
  // One more look: a rank that has left has written all that it ever will.
  if (await(self, ready, hopeless) || (outlook == Outlook::abandoned && ready())) [[likely]] {
    return true;
  }
  give_up(self, awaited, outlook);
  return false;
}

/// The elements that fill a packet.
template <class T>
struct Payload {
  static_assert(packet_payload % sizeof(T) == 0, "an element of a packet has 1, 2, 4 or 8 bytes");
  static constexpr u32 count = packet_payload / sizeof(T);
  static PEERLOOM_INLINE u64 packets_for(u64 elements) { return elements / count + (elements % count != 0); }

  T values[count];
};

template <class T>
PEERLOOM_INLINE void put_packets(const Peers& peers, Packet* to, const T* from, u64 count, u32 tag, int peer,
                                 Share share) {
  const u64 packets = Payload<T>::packets_for(count);
  Vector* const target = reinterpret_cast<Vector*>(reach(peers, to, packets, peer));
  for (u64 i = share.index; target != nullptr && i < packets; i += share.count) {
    Payload<T> payload{};
#pragma unroll
    for (u32 k = 0; k < payload.count; ++k) {
      if (i * payload.count + k < count) payload.values[k] = from[i * payload.count + k];
    }
    store_relaxed(target + i, pack(bit_cast<u64>(payload), tag));
  }
}

template <class T>
PEERLOOM_INLINE bool wait_packets(const Peers& peers, T* to, const Packet* from, u64 count, u32 tag,
                                  Share share) {
  if (tag == 0) [[unlikely]] {
    report_misuse(peers, Fault::no_tag, -1, 0, 0, 0);
    return false;
  }
  for (u64 i = share.index; i < Payload<T>::packets_for(count); i += share.count) {
    Vector packet;
    const auto arrived = [&] {
      packet = load_relaxed(reinterpret_cast<const Vector*>(from + i));
      return has_arrived(packet, tag);
    };
    if (!attend(peers, {Fault::wait_timeout, Fault::wait_abandoned, {Fault::in_packets, tag}}, arrived))
      return false;
    const auto payload = bit_cast<Payload<T>>(payload_of(packet));
#pragma unroll
    for (u32 k = 0; k < payload.count; ++k) {
      if (i * payload.count + k < count) to[i * payload.count + k] = payload.values[k];
    }
  }
  return true;
}

}  // namespace peerloom::detail
