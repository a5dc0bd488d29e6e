#pragma once

// Copies and reductions of plain memory.

#include "peerloom/device/detail/element.hpp"

namespace peerloom::detail {

/// The start of a piece of a chunk.
struct Place {
  char* at;
  bool packed = false;
  /// For a source of a pre-multiplied sum.
  u64 factor = 0;
  /// Its data is on its way to or from a staging area, which it should not push out of the cache. Where there
  /// is none, the hint only slows a move.
  bool passes = false;
};

/// `Count` moves or flags, of which a thread works out only the one that it handles. One by itself is such a
/// list too.
template <int Count, class Make>
struct Each {
  static constexpr int count = Count;
  Make at;
};

template <int Count, class Make>
PEERLOOM_INLINE Each<Count, Make> each(Make make) {
  return {make};
}

/// The value at position `i`.
template <class... Values>
PEERLOOM_INLINE u32 pick(u32 i, Values... values) {
  u32 picked = 0;
  u32 position = 0;
  ((picked = i == position++ ? values : picked), ...);
  return picked;
}

template <int Sources, int Destinations>
struct Move {
  static constexpr int count = 1;
  PEERLOOM_INLINE Move at(u32 /*i*/) const { return *this; }

  Place from[Sources];
  Place to[Destinations];
  u32 bytes;
  /// If set, this is the source at position `own_turn`. In a reduction in rank order each rank has its own
  /// input at another position, and this lets all ranks run the same code.
  Place own{};
  u32 own_turn = ~0U;
};

/// A thread's position among those that share a move.
struct Share {
  u32 index;
  u32 count;
};

/// How many loads a thread has in flight at most. More would not fit its registers.
inline constexpr int loads_in_flight = 8;

PEERLOOM_INLINE u32 low_bits(const char* address) { return static_cast<u32>(reinterpret_cast<u64>(address)); }

template <class Unit>
PEERLOOM_INLINE Unit load_from(const Place& place, u32 offset) {
  if constexpr (sizeof(Unit) == sizeof(Vector)) {
    if (place.passes) return load_passing(place.at + offset);
  }
  return load<Unit>(place.at + offset);
}

template <class Unit>
PEERLOOM_INLINE void store_to(const Place& place, u32 offset, Unit value) {
  if constexpr (sizeof(Unit) == sizeof(Vector)) {
    if (place.passes) return store_passing(place.at + offset, value);
  }
  store(place.at + offset, value);
}

/// Moves up to `Depth` units, `stride` bytes apart and before `end`, with their loads ahead of any store.
template <class Action, class Unit, int Depth, int S, int D>
PEERLOOM_INLINE void move_units(const Move<S, D>& move, u32 offset, u32 stride, u32 end) {
  constexpr int batch = S < loads_in_flight ? S : loads_in_flight;
  const auto is_due = [&](int k) { return k == 0 || offset + k * stride < end; };
  Accumulator<Action, Unit> total;
  Unit results[Depth];
#pragma unroll
  for (int first = 0; first < S; first += batch) {
    Unit units[Depth][batch] = {};
#pragma unroll
    for (int k = 0; k < Depth; ++k) {
#pragma unroll
      for (int s = first; s < first + batch && s < S; ++s) {
        if (is_due(k)) units[k][s - first] = load_from<Unit>(move.from[s], offset + k * stride);
      }
    }
    static_assert(Depth == 1 || S == batch, "one accumulator serves");
#pragma unroll
    for (int k = 0; k < Depth; ++k) {
#pragma unroll
      for (int s = first; s < first + batch && s < S; ++s)
        total.take(units[k][s - first], s == 0, move.from[s].factor);
      results[k] = total.result();
    }
  }
#pragma unroll
  for (int k = 0; k < Depth; ++k) {
#pragma unroll
    for (int d = 0; d < D; ++d) {
      // In a call in place, a peer may be reading the chunk that would be copied onto itself.
      if (is_due(k) && (Action::op != Op::copy || move.to[d].at != move.from[0].at))
        store_to(move.to[d], offset + k * stride, results[k]);
    }
  }
}

template <class Action, class Unit, int S, int D>
PEERLOOM_INLINE void move_range(const Move<S, D>& move, u32 begin, u32 end, Share share) {
  // Each operand takes registers. Single elements are the rare case, and should be quick to compile.
  constexpr int widest = S > D ? S : D;
  constexpr bool is_light = S == 1 && D <= 2 && sizeof(Unit) == sizeof(Vector);
  constexpr int depth = lone_thread || widest > 4 ? 1 : widest > 2 ? 2 : is_light ? 8 : 4;
  const u32 stride = share.count * sizeof(Unit);
#pragma unroll 1
  for (u32 offset = begin + share.index * sizeof(Unit); offset < end; offset += depth * stride)
    move_units<Action, Unit, depth>(move, offset, stride, end);
}

/// Uses 16-byte accesses wherever all operands reach that alignment together, and single elements elsewhere.
template <class Action, int S, int D>
PEERLOOM_INLINE void move_plain(const Move<S, D>& move, Share share) {
  const u32 first = low_bits(move.from[0].at);
  u32 skew = 0;
#pragma unroll
  for (int s = 1; s < S; ++s) skew |= low_bits(move.from[s].at) ^ first;
#pragma unroll
  for (int d = 0; d < D; ++d) skew |= low_bits(move.to[d].at) ^ first;

  const u32 lead = (0U - first) % sizeof(Vector);
  const u32 begin = skew % sizeof(Vector) != 0 || lead > move.bytes ? move.bytes : lead;
  const u32 end = move.bytes - (move.bytes - begin) % sizeof(Vector);
  move_range<Action, Vector>(move, begin, end, share);
  if (end - begin == move.bytes) return;
#pragma unroll 1
  for (int side = 0; side < 2; ++side) {
    move_range<Action, typename Action::Element::Bits>(move, side == 0 ? 0 : end,
                                                       side == 0 ? begin : move.bytes, share);
  }
}

/// Copies bytes of any type with the whole block, or with those who share them.
PEERLOOM_INLINE void copy_bytes(char* to, char* from, u32 bytes,
                                Share share = {thread_index(), thread_count()}) {
  const Move<1, 1> move{{{from}}, {{to}}, bytes};
  if ((low_bits(from) | low_bits(to) | bytes) % sizeof(u32) == 0) {
    move_plain<Action<uint32, Op::copy>>(move, share);
  } else {
    move_plain<Action<uint8, Op::copy>>(move, share);
  }
}

/// For a lone thread. The CPU's compiler for SYCL turns no arithmetic into vector instructions, so there the
/// wider loops would only take longer to compile.
template <class Action, int S, int D>
PEERLOOM_INLINE void move_alone(const Move<S, D>& move) {
  if constexpr (Action::op == Op::copy) {
    move_plain<Action>(move, {0, 1});
  } else {
    move_range<Action, typename Action::Element::Bits>(move, 0, move.bytes, {0, 1});
  }
}

template <int S, int D>
PEERLOOM_INLINE Move<S, D> with_own_source(Move<S, D> move) {
#pragma unroll
  for (u32 s = 0; s < S; ++s) {
    if (s == move.own_turn) move.from[s] = move.own;
  }
  return move;
}

/// Runs independent moves at once, each on its share of the block's warps.
template <class Action, class Moves>
PEERLOOM_INLINE void move_plain(const Moves& moves) {
  constexpr u32 count = Moves::count;
  if constexpr (lone_thread) {
#pragma unroll 1
    for (u32 i = 0; i < count; ++i) move_alone<Action>(with_own_source(moves.at(i)));
  } else {
    const u32 index = fresh_thread_index();
    const u32 threads = thread_count() / warp_threads / count * warp_threads;
    const u32 mine = count == 1 ? 0 : index / threads;
    if (mine < count) move_plain<Action>(with_own_source(moves.at(mine)), {index - mine * threads, threads});
  }
}

}  // namespace peerloom::detail
