#pragma once

// What the kernels of matrix products share: which tile a block takes next, and what becomes of a sum.

#include "peerloom/device/detail/element.hpp"
#include "peerloom/device/detail/gemm_layout.hpp"

namespace peerloom::detail::gemm {

/// Where a tile starts.
struct Corner {
  u32 batch;
  u32 row;
  u32 column;
};

template <u32 Rows, u32 Columns>
class Tiling {
 public:
  PEERLOOM_INLINE Tiling(u32 batches, u32 rows, u32 columns)
      : batches_(batches), down_((rows + Rows - 1) / Rows), across_((columns + Columns - 1) / Columns) {}
  PEERLOOM_INLINE explicit Tiling(const Problem& problem)
      : Tiling(problem.batches, problem.rows, problem.columns) {}

  /// The host sees to it that they can be counted so.
  PEERLOOM_INLINE u32 count() const { return batches_ * down_ * across_; }

  /// Tiles go down a band of rows before they go across, so that those under way together share operands in
  /// the cache.
  PEERLOOM_INLINE Corner corner(u32 tile) const {
    constexpr u32 band = 2048 / Rows;
    const u32 within = tile % (down_ * across_);
    const u32 top = within / across_ / band * band;
    const u32 height = down_ - top < band ? down_ - top : band;
    const u32 rest = within - top * across_;
    return {tile / (down_ * across_), (top + rest % height) * Rows, rest / height * Columns};
  }

 private:
  u32 batches_;
  u32 down_;
  u32 across_;
};

template <class Element>
PEERLOOM_INLINE char* element_of(const Matrix& matrix, Corner at) {
  return matrix.data + (at.batch * matrix.batch + at.row * matrix.row + at.column * matrix.column) *
                           i64{sizeof(typename Element::Bits)};
}

template <class Element>
PEERLOOM_INLINE float value_of(const Matrix& matrix, Corner at) {
  return Element::widen(load<typename Element::Bits>(element_of<Element>(matrix, at)));
}

template <class Element>
inline constexpr bool is_bfloat16 = false;
template <>
inline constexpr bool is_bfloat16<bfloat16> = true;

/// Two elements of 16 bits. Unlike `narrow`, it may give any NaN for a NaN.
template <class Element>
PEERLOOM_INLINE u32 pair_of(float low, float high) {
#ifdef PEERLOOM_ROUNDS_PAIRS
  return round_pair<is_bfloat16<Element>>(low, high);
#else
  return Element::narrow(low) | u32{Element::narrow(high)} << 16;
#endif
}

/// The elements of one access.
template <class Element>
struct Run {
  using Bits = typename Element::Bits;
  static constexpr u32 length = sizeof(Vector) / sizeof(Bits);

  static PEERLOOM_INLINE bool is_whole(const char* first, i64 step, u32 left) {
    return left >= length && step == 1 && reinterpret_cast<u64>(first) % sizeof(Vector) == 0;
  }

  // Elements are `step` apart, and `left` of them exist. The others read as zeros.

  static PEERLOOM_INLINE Vector read(const char* first, i64 step, u32 left) {
    if (is_whole(first, step, left)) return load<Vector>(first);
    Run values{};
#pragma unroll
    for (u32 e = 0; e < length; ++e) {
      if (e < left) values.bits[e] = load<Bits>(first + e * step * i64{sizeof(Bits)});
    }
    return bit_cast<Vector>(values);
  }

  static PEERLOOM_INLINE void write(char* first, i64 step, u32 left, Vector vector) {
    if (is_whole(first, step, left)) return store(first, vector);
    const auto values = bit_cast<Run>(vector);
#pragma unroll
    for (u32 e = 0; e < length; ++e) {
      if (e < left) store(first + e * step * i64{sizeof(Bits)}, values.bits[e]);
    }
  }

  static PEERLOOM_INLINE float at(Vector run, u32 e) { return Element::widen(bit_cast<Run>(run).bits[e]); }

  /// The run of `value(e)`, rounded.
  template <class Value>
  static PEERLOOM_INLINE Vector of(Value&& value) {
    struct {
      u32 words[4];
    } made;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      if constexpr (length == 4) {
        made.words[i] = bit_cast<u32>(value(i));
      } else {
        made.words[i] = pair_of<Element>(value(2 * i), value(2 * i + 1));
      }
    }
    return bit_cast<Vector>(made);
  }

  Bits bits[length];
};

template <Activation Which>
PEERLOOM_INLINE float activated(float x) {
  if constexpr (Which == Activation::relu) return x < 0 ? 0 : x;
  if constexpr (Which == Activation::gelu) return 0.5F * x * (1 + error_function(0.70710678F * x));
  if constexpr (Which == Activation::silu) return x / (1 + exponential(-x));
  if constexpr (Which == Activation::tanh) return hyperbolic_tangent(x);
  if constexpr (Which == Activation::sigmoid) return 1 / (1 + exponential(-x));
  return x;
}

PEERLOOM_INLINE bool holds(const Problem& problem, Corner at) {
  return at.row < problem.rows && at.column < problem.columns;
}

/// What is added to the scaled sum at a place within the result.
template <class Element>
PEERLOOM_INLINE float addend(const Problem& problem, Corner at) {
  const float c = problem.c.data != nullptr ? problem.beta * value_of<Element>(problem.c, at) : 0;
  return problem.bias.data != nullptr ? c + value_of<Element>(problem.bias, at) : c;
}

}  // namespace peerloom::detail::gemm
