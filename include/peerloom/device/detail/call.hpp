#pragma once

#include "peerloom/device/detail/errand.hpp"

namespace peerloom::detail {

/// One block's part in a call, whatever the plan: the call's number, its headers, and giving up.
///
/// Each rank sends every peer a header, and does not finish before it has checked all of theirs. So a
/// rank that starts call n knows that every peer has finished call n - 2, and has left this half. That needs
/// no fence, since the kernel that read the half has ended before the header of the next is sent.
class Call {
 public:
  /// The number lives in device memory, so a replayed graph gets a new one. It is never 0, which new
  /// memory holds, and it alternates between odd and even across the wrap.
  PEERLOOM_INLINE explicit Call(const Launch& launch) : launch_(launch) {
    follow_previous_kernel();
    const u64 word = load_relaxed(counter(block_index()));
    given_up_ = has_given_up(launch.self);
    const u32 next = static_cast<u32>(word) + 1;
    number_ = next == 0 ? 2 : next;
  }

  /// Fails the call if another of the group is running, which the host cannot rule out for a graph's replay.
  /// It costs a trip to memory, so it comes after the headers have been sent.
  PEERLOOM_INLINE void claim() { check_claim(start_claim()); }

  // The same in two, for a kernel whose threads all have work to do meanwhile.
  PEERLOOM_INLINE u64 start_claim() const {
    return greeted() == 0 ? fetch_or(counter(block_index()), arena::running) : 0;
  }
  PEERLOOM_INLINE void check_claim(u64 word) {
    if ((word & arena::running) != 0 || static_cast<u32>(word) == number_) [[unlikely]] {
      fail(Fault::overlap, -1);
    }
  }

  PEERLOOM_INLINE void fail(Fault::Kind kind, int peer, u64 first = 0, u64 second = 0) {
    report_call(launch_, kind, peer, 0, first, second);
    given_up_ = true;
  }

  PEERLOOM_INLINE u32 call() const { return number_; }
  PEERLOOM_INLINE bool given_up() const { return given_up_; }
  PEERLOOM_INLINE u32 half() const { return half_offset(number_); }

  /// The rank whose header this thread handles. These are the block's last threads, which a small
  /// message leaves idle.
  static PEERLOOM_INLINE int greeted() { return static_cast<int>(thread_count() - 1 - thread_index()); }

  /// Calls `greet(rank)` for this thread's rank if it is below `ranks`. A lone thread has them all.
  template <class Greet>
  static PEERLOOM_INLINE void for_greeted(int ranks, Greet&& greet) {
    if constexpr (lone_thread) {
#pragma unroll 1
      for (int rank = 0; rank < ranks; ++rank) greet(rank);
    } else if (greeted() < ranks) {
      greet(greeted());
    }
  }

  template <class Ready>
  PEERLOOM_INLINE bool await(int due, Ready&& ready) {
    given_up_ = given_up_ || !detail::await(launch_.self, ready, [&](u64 since) {
                  return is_hopeless(launch_, number_, due, since);
                });
    return !given_up_;
  }

  /// A barrier, after which all threads have given up if any has.
  PEERLOOM_INLINE void join() { given_up_ = block_any(given_up_); }

  /// Sends `Count` words of a header to the owner of `peers_arena`.
  template <int Count>
  PEERLOOM_INLINE void send_header(char* peers_arena, const u64 (&words)[Count]) const {
    if (given_up_) return;
    Vector* header = header_in(peers_arena, number_, launch_.self.rank);
#pragma unroll
    for (int i = 0; i < Count; ++i) store_relaxed(header + i, pack(words[i], number_));
  }

  /// The same for a peer on another host.
  template <int Count>
  PEERLOOM_INLINE void post_header(char* peers_arena, const u64 (&words)[Count]) {
    Errand errand{};
    errand.to = reinterpret_cast<char*>(header_in(peers_arena, number_, launch_.self.rank));
    errand.bytes = Count * sizeof(Vector);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      errand.payload[2 * i] = pack(words[i], number_).low;
      errand.payload[2 * i + 1] = pack(words[i], number_).high;
    }
    ask_host(errand);
  }

  PEERLOOM_INLINE void ask_host(const Errand& errand) {
    given_up_ = given_up_ || !hand_over(launch_.self, errand);
  }

  /// Waits for a peer's header, and gives up if it describes another call.
  template <int Count>
  PEERLOOM_INLINE void receive_header(int peer, u64 (&words)[Count]) {
    const Vector* header = header_in(launch_.self.arena, number_, peer);
    // A header of another call never counts as ready, and the first look at the mailbox reports it.
    await(peer, [&] {
      Vector packets[Count];
      bool all = true;
#pragma unroll
      for (int i = 0; i < Count; ++i) packets[i] = load_relaxed(header + i);
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        all &= has_arrived(packets[i], number_);
        words[i] = payload_of(packets[i]);
      }
      return all && words[0] == launch_.call[0] && words[1] == launch_.call[1];
    });
  }

  /// Every thread calls this last.
  PEERLOOM_INLINE void finish() {
    join();
    // No sooner: the next kernel could take the room that a peer on this GPU needs to end this call.
    admit_next_kernel();
    // A later launch may have more blocks than this one, so their counters are kept up too.
#pragma unroll 1
    for (u32 block = block_index() + thread_index() * block_count(); block < launch_.counters;
         block += thread_count() * block_count()) {
      store_relaxed(counter(block), number_);
    }
    if (number_ >= 0xfffffffe) [[unlikely]] {
      scrub(launch_, number_);
    }
  }

 private:
  PEERLOOM_INLINE u64* counter(u32 block) const { return arena_word(launch_.self, arena::counters) + block; }

  /// In each half's last call before the numbers repeat, the last block to finish clears all that
  /// carries one. No peer writes this half again before this rank has started its next call.
  static PEERLOOM_COLD void scrub(const Launch& launch, u32 number) {
    u64* finished = arena_word(launch.self, arena::scrub_count);
    fence();  // With the next one: the other blocks' reads of this half come before the clearing.
    if (!block_any(thread_index() == 0 && fetch_add(finished, 1) + 1 == block_count())) return;
    fence();
    char* start = launch.self.arena + half_offset(number);
    for (u64 offset = thread_index() * sizeof(Vector); offset < arena::half_bytes;
         offset += thread_count() * sizeof(Vector)) {
      store(start + offset, Vector{0, 0});
    }
    if (thread_index() == 0) store_relaxed(finished, 0);
    fence();  // Before the next call's header, which lets peers write here.
  }

  const Launch& launch_;
  u32 number_;
  bool given_up_;
};

}  // namespace peerloom::detail
