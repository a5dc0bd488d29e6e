#pragma once

// Adding rows of sums to a residual, and normalising that.

#include "peerloom/device/detail/fused_layout.hpp"
#include "peerloom/device/detail/gemm_tile.hpp"

namespace peerloom::detail::gemm {

/// The sum of one value from each thread, always in one order.
template <u32 Threads>
PEERLOOM_INLINE float block_sum(float own) {
  if constexpr (lone_thread) return own;
  constexpr u32 lanes = warp_threads;
  float* const parts = block_storage<float, Threads + lanes>();
  const auto sum_of = [&](u32 first, u32 step, u32 count) {
    float sums[4] = {};
#pragma unroll
    for (u32 i = 0; i < count; ++i) sums[i % 4] += parts[first + i * step];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  };
  parts[thread_index()] = own;
  block_barrier();
  if (thread_index() < lanes)
    parts[Threads + thread_index()] = sum_of(thread_index(), lanes, Threads / lanes);
  block_barrier();
  return sum_of(Threads, 1, lanes);
}

/// Whether every run of rows that start at `start` is one access.
template <class Element>
PEERLOOM_INLINE bool is_in_runs(const Norm& norm, const char* start) {
  const u64 bits = reinterpret_cast<u64>(start) | reinterpret_cast<u64>(norm.output) |
                   reinterpret_cast<u64>(norm.residual) | reinterpret_cast<u64>(norm.weight);
  return bits % sizeof(Vector) == 0 && norm.width % Run<Element>::length == 0;
}

/// A norm's arrays, as rows of runs. Unless it is `Whole`, they may be unaligned, and end in a short one.
template <class Element, u32 Threads, bool Whole>
class NormRows {
  using Values = Run<Element>;

 public:
  static constexpr u32 threads = lone_thread ? 1 : Threads;
  /// A thread keeps so many of a row in registers, which is all of them in most models.
  static constexpr u32 held = 1024 / Threads;
  using Runs = Vector[held];

  PEERLOOM_INLINE explicit NormRows(const Norm& norm) : norm_(norm) {}

  PEERLOOM_INLINE u32 runs() const { return (norm_.width - 1) / Values::length + 1; }
  /// One of this thread's, in the *pass* that starts at run `first`.
  static PEERLOOM_INLINE u32 own_run(u32 first, u32 i) { return first + i * threads + thread_index(); }

  PEERLOOM_INLINE Vector read(const char* array, u32 row, u32 run) const {
    const char* const at = array + offset_of(row, run);
    return Whole ? load<Vector>(at) : Values::read(at, 1, norm_.width - run * Values::length);
  }

  /// Those past the row's end are zeros.
  PEERLOOM_INLINE void read(Runs& into, const char* array, u32 row, u32 first) const {
#pragma unroll
    for (u32 i = 0; i < held; ++i)
      into[i] = own_run(first, i) < runs() ? read(array, row, own_run(first, i)) : Vector{0, 0};
  }

  /// By the whole block. `fetch(runs, first)` gives a pass of the sums, as `read` does.
  template <class Fetch>
  PEERLOOM_INLINE void normalise(u32 row, Fetch&& fetch) const {
    constexpr u32 pass = held * threads;
    Runs totals;
    Runs weights;
    float squares = 0;
    read(weights, norm_.weight, 0, 0);
    // Backwards, so that the first pass is still held afterwards.
#pragma unroll 1
    for (u32 first = (runs() - 1) / pass * pass; first != 0 - pass; first -= pass) {
      Runs sums;
      read(totals, norm_.residual, row, first);
      fetch(sums, first);
#pragma unroll
      for (u32 i = 0; i < held; ++i) {
        totals[i] = Values::of([&](u32 e) { return Values::at(sums[i], e) + Values::at(totals[i], e); });
#pragma unroll
        for (u32 e = 0; e < Values::length; ++e)
          squares += Values::at(totals[i], e) * Values::at(totals[i], e);
      }
      write(norm_.residual, row, first, totals);
    }
    const float scale =
        1 / square_root(block_sum<Threads>(squares) / static_cast<float>(norm_.width) + norm_.epsilon);
#pragma unroll 1
    for (u32 first = 0; first < runs(); first += pass) {
      if (first != 0) {
        read(totals, norm_.residual, row, first);
        read(weights, norm_.weight, 0, first);
      }
#pragma unroll
      for (u32 i = 0; i < held; ++i)
        totals[i] =
            Values::of([&](u32 e) { return Values::at(totals[i], e) * scale * Values::at(weights[i], e); });
      write(norm_.output, row, first, totals);
    }
  }

 private:
  PEERLOOM_INLINE u64 offset_of(u32 row, u32 run) const {
    return u64{row} * norm_.width * sizeof(typename Element::Bits) + run * sizeof(Vector);
  }

  PEERLOOM_INLINE void write(char* array, u32 row, u32 first, const Runs& from) const {
#pragma unroll
    for (u32 i = 0; i < held; ++i) {
      const u32 run = own_run(first, i);
      if (run >= runs()) continue;
      char* const at = array + offset_of(row, run);
      Whole ? store(at, from[i]) : Values::write(at, 1, norm_.width - run * Values::length, from[i]);
    }
  }

  const Norm& norm_;
};

template <class Rows>
PEERLOOM_INLINE void normalise_row(const Norm& norm) {
  const Rows rows(norm);
  rows.normalise(block_index(), [&](typename Rows::Runs& sums, u32 first) {
    rows.read(sums, norm.output, block_index(), first);
  });
}

/// The sums are in the output. A block for each row.
template <class Element>
PEERLOOM_INLINE void normalise(const Norm& norm) {
  follow_previous_kernel();
  if (is_in_runs<Element>(norm, norm.output))
    return normalise_row<NormRows<Element, most_threads, true>>(norm);
  normalise_row<NormRows<Element, most_threads, false>>(norm);
}

}  // namespace peerloom::detail::gemm
