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
  PEERLOOM_INLINE explicit Tiling(const Problem& problem)
      : batches_(problem.batches),
        down_((problem.rows + Rows - 1) / Rows),
        across_((problem.columns + Columns - 1) / Columns) {}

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
