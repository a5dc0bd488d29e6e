#pragma once

// A two-shot all-reduce and a norm in one kernel. A block normalises the same rows on every rank, and each
// rank sums one *slice* of every row. A rank's arena gets each sender's part in its slices, and then the sums
// of all.

#include "peerloom/device/detail/call.hpp"
#include "peerloom/device/detail/rms_norm.hpp"
#include "peerloom/device/kernel.hpp"

namespace peerloom::detail::gemm {

/// With `Packets`, a run travels as two. Otherwise it is plain, and flags follow.
template <class Element, int Ranks, bool Packets, bool Whole>
class ReducingNormBlock {
  using Rows = NormRows<Element, Packets ? packet_norm_threads : most_threads, Whole>;

 public:
  PEERLOOM_INLINE explicit ReducingNormBlock(const ReducingNorm<Ranks>& parameter)
      : parameter_(parameter), launch_(parameter.launch), call_(parameter.launch), rows_(parameter.norm) {}

  PEERLOOM_INLINE void run() {
    u64 header[2] = {launch_.call[0], launch_.call[1]};
    const u64 claim = call_.start_claim();
    send_parts();
    each_greeted([&](int peer) { call_.send_header(parameter_.arenas[peer], header); });
    call_.check_claim(claim);
    meet(0);
    sum_slices();
    each_greeted([&](int peer) { call_.receive_header(peer, header); });
    meet(1);
#pragma unroll 1
    for (u32 row = block_index(); row < parameter_.norm.rows; row += block_count())
      rows_.normalise(row, [&](typename Rows::Runs& sums, u32 first) { fetch_sums(sums, row, first); });
    call_.finish();
  }

 private:
  static constexpr u32 absent = ~0U;

  PEERLOOM_INLINE u32 rank() const { return launch_.self.rank; }
  /// In runs.
  PEERLOOM_INLINE u32 slice() const { return (rows_.runs() - 1) / Ranks + 1; }

  // Places count runs, in whole slices.
  PEERLOOM_INLINE u32 part_at(u32 row, u32 sender, u32 within) const {
    return (2 * row * Ranks + sender) * slice() + within;
  }
  PEERLOOM_INLINE u32 sum_at(u32 row, u32 run) const { return (2 * row + 1) * Ranks * slice() + run; }

  /// A run's second packet is in the second half of the area.
  PEERLOOM_INLINE Vector* address_of(char* arena_start, u32 place, u32 which = 0) const {
    const u64 start = Packets ? call_.half() + arena::packets + which * (arena::packet_area / 2)
                              : arena::scratch + (call_.call() & 1) * launch_.scratch_bytes;
    return reinterpret_cast<Vector*>(arena_start + start) + place;
  }

  PEERLOOM_INLINE void put(u32 peer, u32 place, Vector run) const {
    char* const start = parameter_.arenas[peer];
    if (!Packets) return store(reinterpret_cast<char*>(address_of(start, place)), run);
    store_relaxed(address_of(start, place, 0), pack(run.low, call_.call()));
    store_relaxed(address_of(start, place, 1), pack(run.high, call_.call()));
  }

  /// All at once. They start as zeros, and an `absent` one stays so.
  template <u32 Count>
  PEERLOOM_INLINE void get(Vector (&runs)[Count], const u32 (&places)[Count]) {
    char* const start = launch_.self.arena;
    if constexpr (Packets) {
      call_.await(-1, [&] {
        // Reading a packet that is not due costs less than choosing not to.
        Vector packets[Count][2];
#pragma unroll
        for (u32 i = 0; i < 2 * Count; ++i)
          packets[i / 2][i % 2] =
              load_relaxed(address_of(start, places[i / 2] != absent ? places[i / 2] : 0, i % 2));
        u32 strays = 0;
#pragma unroll
        for (u32 i = 0; i < Count; ++i) {
          const bool due = places[i] != absent;
          strays |=
              due ? stray_bits(packets[i][0], call_.call()) | stray_bits(packets[i][1], call_.call()) : 0;
          runs[i] = due ? Vector{payload_of(packets[i][0]), payload_of(packets[i][1])} : Vector{0, 0};
        }
        return strays == 0;
      });
    } else {
#pragma unroll
      for (u32 i = 0; i < Count; ++i) {
        if (places[i] != absent)
          runs[i] = load<Vector>(reinterpret_cast<char*>(address_of(start, places[i])));
      }
    }
  }

  /// With the same block of every peer, after which it sees what they have put.
  PEERLOOM_INLINE void meet(u32 stage) {
    if constexpr (!Packets) {
      const auto flag = [&](u32 owner, u32 sender) {
        return reinterpret_cast<u64*>(parameter_.arenas[owner] + call_.half() + arena::flags) +
               block_index() * Ranks + sender;
      };
      const u64 value = u64{call_.call()} << 32 | (stage + 1);
      call_.join();
      Call::for_greeted(Ranks, [&](int peer) {
        if (!call_.given_up() && peer != launch_.self.rank)
          device::signal(flag(peer, rank()), Signal::set, value);
      });
      Call::for_greeted(Ranks, [&](int peer) {
        // As a plan's flags are: the call, and how far it has come. A peer may be a stage ahead.
        call_.await(
            peer, [&] { return peer == launch_.self.rank || load_acquire(flag(rank(), peer)) - value <= 1; });
      });
      call_.join();
    }
  }

  template <class Greet>
  PEERLOOM_INLINE void each_greeted(Greet&& greet) const {
    Call::for_greeted(Ranks, [&](int peer) {
      if (peer != launch_.self.rank && block_index() == 0) greet(peer);
    });
  }

  /// This thread's `turn`th of the things that each row has `count` of. Past the last, its row is none.
  struct Item {
    u32 row;
    u32 within;
  };
  PEERLOOM_INLINE Item item(u32 turn, u32 count) const {
    // Packets need no pairing of blocks, so the last ones, which may have no row, go first.
    const u32 index =
        (Packets ? (turn + 1) * block_count() - 1 - block_index() : turn) * Rows::threads + thread_index();
    return {Packets ? index / count : block_index() + index / count * block_count(), index % count};
  }
  PEERLOOM_INLINE bool exists(Item item) const { return item.row < parameter_.norm.rows; }

  PEERLOOM_INLINE void send_parts() const {
    constexpr u32 batch = 4;
#pragma unroll 1
    for (u32 turn = 0; exists(item(turn, rows_.runs())); turn += batch) {
      Item items[batch];
      Vector parts[batch] = {};
#pragma unroll
      for (u32 i = 0; i < batch; ++i) {
        items[i] = item(turn + i, rows_.runs());
        if (exists(items[i])) parts[i] = rows_.read(launch_.input, items[i].row, items[i].within);
      }
#pragma unroll
      for (u32 i = 0; i < batch; ++i) {
        if (!exists(items[i]) || call_.given_up()) break;
        const u32 owner = items[i].within / slice();
        if (owner != rank()) put(owner, part_at(items[i].row, rank(), items[i].within % slice()), parts[i]);
      }
    }
  }

  /// In rank order, and rounded once.
  PEERLOOM_INLINE void sum_slices() {
    constexpr u32 batch = Ranks < 4 ? Ranks : 4;
#pragma unroll 1
    for (u32 turn = 0;; ++turn) {
      const u32 row = item(turn, slice()).row;
      const u32 within = item(turn, slice()).within;
      const u32 run = rank() * slice() + within;
      if (row >= parameter_.norm.rows) return;
      if (run >= rows_.runs()) continue;
      const Vector own = rows_.read(launch_.input, row, run);
      Accumulator<Action<Element, Op::sum>, Vector> total{};
#pragma unroll(Ranks <= 8 ? 2 : 1)
      for (u32 first = 0; first < Ranks; first += batch) {
        Vector parts[batch] = {};
        u32 places[batch];
#pragma unroll
        for (u32 i = 0; i < batch; ++i)
          places[i] = first + i < Ranks && first + i != rank() ? part_at(row, first + i, within) : absent;
        get(parts, places);
#pragma unroll
        for (u32 i = 0; i < batch; ++i) {
          if (first + i < Ranks) total.take(first + i == rank() ? own : parts[i], first + i == 0);
        }
      }
      if (call_.given_up()) return;
      const Vector sums = total.result();
#pragma unroll(batch)
      for (u32 steps = 1; steps <= Ranks; ++steps) put((rank() + steps) % Ranks, sum_at(row, run), sums);
    }
  }

  PEERLOOM_INLINE void fetch_sums(typename Rows::Runs& sums, u32 row, u32 first) {
    u32 places[Rows::held];
#pragma unroll
    for (u32 i = 0; i < Rows::held; ++i) {
      const u32 run = Rows::own_run(first, i);
      sums[i] = {0, 0};
      places[i] = run < rows_.runs() ? sum_at(row, run) : absent;
    }
    get(sums, places);
  }

  const ReducingNorm<Ranks>& parameter_;
  const Launch& launch_;
  Call call_;
  Rows rows_;
};

template <class Element, int Ranks, bool Packets>
PEERLOOM_INLINE void reduce_and_normalise(const ReducingNorm<Ranks>& parameter) {
  if (is_in_runs<Element>(parameter.norm, parameter.launch.input))
    return ReducingNormBlock<Element, Ranks, Packets, true>(parameter).run();
  ReducingNormBlock<Element, Ranks, Packets, false>(parameter).run();
}

}  // namespace peerloom::detail::gemm
