#pragma once

// The device API: what a CUDA or SYCL kernel uses to talk to the kernels of other ranks. It is compiled at
// run time as part of a bundle, or by the user's own nvcc or icpx as C++20. docs/kernels.md is its manual.
//
// A peer's memory is named by the same place in this rank's own copy of the window. A place outside the
// window, or a peer that there is not, fails the group, and nothing is touched. Everything is ordered at
// system scope.
//
// All threads of a block call `barrier` and the functions named `block_`, with the same arguments. Each of
// those is also a barrier among the block's threads.
//
// A wait returns whether it came true. False means that the group has failed, through an abort, a dead peer
// or the timeout: the kernel should return, and the host's next call throws the reason.
//
// With this header come, from the backend's primitives:
//
//   PEERLOOM_ENTRY                         declares a kernel: PEERLOOM_ENTRY void name(Peers peers) {...}
//   PEERLOOM_INLINE                        declares a function that kernels call
//   thread_index(axis), thread_count(axis) within the block; axis 0 is x, and may be left out
//   block_index(axis), block_count(axis)
//   block_barrier(), block_any(condition)  a barrier among the block's threads, and one that takes a vote
//   block_storage<T, Count>()              shared memory: one array for each T and Count
//   dynamic_storage<T>()                   the shared memory that `Grid::shared_bytes` asks for
//   fence()                                orders this thread's accesses for all ranks

#include "peerloom/device/detail/access.hpp"

namespace peerloom::device {

using detail::block_any;
using detail::block_barrier;
using detail::block_count;
using detail::block_index;
using detail::block_storage;
using detail::dynamic_storage;
using detail::fence;
using detail::thread_count;
using detail::thread_index;

/// Where this rank reaches `peer`'s copy of `count` elements, for ordinary loads and stores. Null if it
/// cannot.
template <class T>
PEERLOOM_INLINE T* peer_pointer(const Peers& peers, T* local, int peer, u64 count = 1) {
  return detail::reach(peers, local, count, peer);
}

/// Whether the group has failed, for a kernel that runs long without waiting. It reads the host's memory.
PEERLOOM_INLINE bool failed(const Peers& peers) { return detail::has_failed(peers); }

// Copies. This rank's side may be any memory that the kernel can address, shared memory and variables
// included.

template <class T>
PEERLOOM_INLINE void put(const Peers& peers, T* to, const T* from, u64 count, int peer) {
  if (T* target = peer_pointer(peers, to, peer, count))
    detail::copy(target, from, count, detail::thread_alone());
}

template <class T>
PEERLOOM_INLINE void get(const Peers& peers, T* to, const T* from, u64 count, int peer) {
  if (const T* origin = peer_pointer(peers, from, peer, count))
    detail::copy(to, origin, count, detail::thread_alone());
}

template <class T>
PEERLOOM_INLINE void block_put(const Peers& peers, T* to, const T* from, u64 count, int peer) {
  block_barrier();
  if (T* target = peer_pointer(peers, to, peer, count))
    detail::copy(target, from, count, detail::whole_block());
  block_barrier();
}

template <class T>
PEERLOOM_INLINE void block_get(const Peers& peers, T* to, const T* from, u64 count, int peer) {
  block_barrier();
  if (const T* origin = peer_pointer(peers, from, peer, count))
    detail::copy(to, origin, count, detail::whole_block());
  block_barrier();
}

// Signals. A word is any unsigned 64-bit integer of the window. A thread whose wait sees a signal also sees
// what the signalling thread wrote before it, and what that thread's block wrote before their last barrier.

/// For a word that `peer_pointer` has given.
template <class Word>
PEERLOOM_INLINE void signal(Word* peers_word, Signal op, u64 value) {
  // Both pair with the load in `wait_signal`.
  if (op == Signal::set) {
    detail::store_release(detail::signal_word(peers_word), value);
  } else {
    detail::add_release(detail::signal_word(peers_word), value);
  }
}

template <class Word>
PEERLOOM_INLINE void signal(const Peers& peers, Word* word, Signal op, u64 value, int peer) {
  if (Word* target = peer_pointer(peers, word, peer)) signal(target, op, value);
}

template <class T, class Word>
PEERLOOM_INLINE void put_signal(const Peers& peers, T* to, const T* from, u64 count, Word* word, Signal op,
                                u64 value, int peer) {
  T* const target = peer_pointer(peers, to, peer, count);
  if (target == nullptr) return;
  detail::copy(target, from, count, detail::thread_alone());
  signal(peers, word, op, value, peer);
}

/// Signals once for the whole block.
template <class T, class Word>
PEERLOOM_INLINE void block_put_signal(const Peers& peers, T* to, const T* from, u64 count, Word* word,
                                      Signal op, u64 value, int peer) {
  block_put(peers, to, from, count, peer);
  if (detail::whole_block().index == 0 && peer_pointer(peers, to, peer, count) != nullptr)
    signal(peers, word, op, value, peer);
}

/// Waits until this rank's own word compares so with `value`. The first argument is a `Peers`.
template <class Word>
[[nodiscard]] PEERLOOM_INLINE bool wait_signal(const detail::Identity& peers, const Word* word,
                                               Compare compare, u64 value) {
  return detail::attend(
      peers,
      {detail::Fault::signal_timeout, detail::Fault::signal_abandoned, {static_cast<u64>(compare), value}},
      [&] { return detail::holds(detail::load_acquire(detail::signal_word(word)), compare, value); });
}

template <class Word>
[[nodiscard]] PEERLOOM_INLINE bool block_wait_signal(const Peers& peers, const Word* word, Compare compare,
                                                     u64 value) {
  // First, since the signal may answer what another thread of the block has yet to send.
  block_barrier();
  return !block_any(detail::whole_block().index == 0 && !wait_signal(peers, word, compare, value));
}

/// Waits until `ready()`, which reads what peers write with `atomic_load`. Then it acquires, as a signal's
/// wait does.
template <class Ready>
[[nodiscard]] PEERLOOM_INLINE bool wait_until(const Peers& peers, Ready&& ready) {
  const bool came = detail::attend(
      peers, {detail::Fault::wait_timeout, detail::Fault::wait_abandoned, {detail::Fault::in_wait_until}},
      ready);
  fence();
  return came;
}

// Atomics, on integers and floats of 4 or 8 bytes. They return the old value, and order nothing: see `fence`.

template <class T>
PEERLOOM_INLINE T atomic_load(const Peers& peers, const T* word, int peer) {
  const T* const at = peer_pointer(peers, word, peer);
  return at == nullptr
             ? T{}
             : detail::bit_cast<T>(detail::load_relaxed(reinterpret_cast<const detail::BitsOf<T>*>(at)));
}

/// Stores `desired` if the word has the bits of `expected`.
template <class T>
PEERLOOM_INLINE T atomic_compare_exchange(const Peers& peers, T* word, detail::Same<T> expected,
                                          detail::Same<T> desired, int peer) {
  using Bits = detail::BitsOf<T>;
  auto* const at = reinterpret_cast<Bits*>(peer_pointer(peers, word, peer));
  return at == nullptr ? T{}
                       : detail::bit_cast<T>(detail::system_compare_exchange(
                             at, detail::bit_cast<Bits>(expected), detail::bit_cast<Bits>(desired)));
}

/// Replaces the word with `update(word)`: a minimum, say, or a bit more. `update` may be called several
/// times.
template <class T, class Update>
PEERLOOM_INLINE T atomic_update(const Peers& peers, T* word, Update&& update, int peer) {
  using Bits = detail::BitsOf<T>;
  auto* const at = reinterpret_cast<Bits*>(peer_pointer(peers, word, peer));
  if (at == nullptr) return T{};
  for (Bits old = detail::load_relaxed(at);;) {
    const Bits found = detail::system_compare_exchange(
        at, old, detail::bit_cast<Bits>(static_cast<T>(update(detail::bit_cast<T>(old)))));
    if (found == old) return detail::bit_cast<T>(old);
    old = found;
  }
}

template <class T>
PEERLOOM_INLINE T atomic_exchange(const Peers& peers, T* word, detail::Same<T> value, int peer) {
  return atomic_update(
      peers, word, [=](T) { return value; }, peer);
}

template <class T>
PEERLOOM_INLINE T atomic_add(const Peers& peers, T* word, detail::Same<T> value, int peer) {
  using Bits = detail::BitsOf<T>;
  if constexpr (T(1) / T(2) != T(0)) {
    // A GPU's own addition would flush subnormal floats to zero, and not every device has one.
    return atomic_update(
        peers, word, [=](T old) { return old + value; }, peer);
  } else {
    auto* const at = reinterpret_cast<Bits*>(peer_pointer(peers, word, peer));
    return at == nullptr ? T{} : static_cast<T>(detail::system_add(at, static_cast<Bits>(value)));
  }
}

// Packets, the quickest way for a little data. A packet holds 8 bytes of elements of 1, 2, 4 or 8 bytes each.
// The tag is not 0, and differs from the one that those packets last had. They order no other memory, and
// must not be sent again until the receiver has read them.

template <class T>
PEERLOOM_INLINE void put_packets(const Peers& peers, Packet* to, const T* from, u64 count, u32 tag,
                                 int peer) {
  detail::put_packets(peers, to, from, count, tag, peer, detail::thread_alone());
}

/// Waits for this rank's own packets, and unpacks `count` elements.
template <class T>
[[nodiscard]] PEERLOOM_INLINE bool wait_packets(const Peers& peers, T* to, const Packet* from, u64 count,
                                                u32 tag) {
  return detail::wait_packets(peers, to, from, count, tag, detail::thread_alone());
}

template <class T>
PEERLOOM_INLINE void block_put_packets(const Peers& peers, Packet* to, const T* from, u64 count, u32 tag,
                                       int peer) {
  block_barrier();
  detail::put_packets(peers, to, from, count, tag, peer, detail::whole_block());
  block_barrier();
}

template <class T>
[[nodiscard]] PEERLOOM_INLINE bool block_wait_packets(const Peers& peers, T* to, const Packet* from,
                                                      u64 count, u32 tag) {
  block_barrier();
  return !block_any(!detail::wait_packets(peers, to, from, count, tag, detail::whole_block()));
}

/// Meets one block of every other rank, and afterwards sees what those blocks wrote before. The group has
/// `max_barriers` of them, each for one block of a rank at a time. Their counts are in device memory, so
/// they go on from launch to launch and from replay to replay.
[[nodiscard]] PEERLOOM_INLINE bool barrier(const Peers& peers, u32 index) {
  if (index >= max_barriers) [[unlikely]] {
    detail::report_misuse(peers, detail::Fault::no_barrier, -1, index, 0, max_barriers);
    return false;
  }
  const detail::Share share = detail::whole_block();
  const u32 rank = peers.rank;
  const u32 size = peers.size;
  // A flag is how often its rank has arrived here. A rank's own is its count.
  const auto flags_on = [&](u32 owner) {
    return detail::load_constant(peers.barriers + owner) + index * size;
  };
  u64* const flags = flags_on(rank);
  block_barrier();
  const u64 turn = detail::load_relaxed(flags + rank) + 1;
  for (u32 peer = share.index; peer < size; peer += share.count) {
    if (peer != rank) signal(flags_on(peer) + rank, Signal::set, turn);
  }
  block_barrier();  // Where a block's threads take turns, all must have signalled before one waits.
  bool came = true;
  for (u32 peer = share.index; came && peer < size; peer += share.count) {
    const detail::Awaited awaited{detail::Fault::wait_timeout,
                                  detail::Fault::wait_abandoned,
                                  {detail::Fault::in_barrier, index},
                                  static_cast<int>(peer)};
    came = peer == rank ||
           detail::attend(peers, awaited, [&] { return detail::load_acquire(flags + peer) >= turn; });
  }
  if (share.index == 0) detail::store_relaxed(flags + rank, turn);
  return !block_any(!came);
}

/// Each block meets the block of the same index.
[[nodiscard]] PEERLOOM_INLINE bool barrier(const Peers& peers) {
  return barrier(peers, block_index(0) + block_count(0) * (block_index(1) + block_count(1) * block_index(2)));
}

}  // namespace peerloom::device
