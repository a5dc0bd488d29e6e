#pragma once

#include "peerloom/device/detail/gemm.hpp"
#include "peerloom/device/detail/tensor_cores.hpp"

namespace peerloom::detail::gemm {

/// The general kernel's core for NVIDIA's tensor cores, from Ampere on. It takes float32 as TF32. The warps
/// form two rows of four, and each has *fragments* of 16 x 8 sums.
template <class Element, u32 Rows, u32 Columns>
class WarpCore {
  using Bits = typename Element::Bits;
  static constexpr u32 per_word = sizeof(u32) / sizeof(Bits);
  /// Four more than a panel's, so that eight rows fall into different banks.
  static constexpr u32 row_words = panel_depth<Element> / per_word + 4;
  static constexpr u32 down = Rows / 2 / 16;
  static constexpr u32 across = Columns / 4 / 8;

 public:
  struct alignas(16) Panels {
    u32 a[Rows][row_words];
    u32 b[Columns][row_words];

    PEERLOOM_INLINE void put_a(u32 row, u32 column, Bits bits) { put(a[row], column, bits); }
    PEERLOOM_INLINE void put_b(u32 row, u32 column, Bits bits) { put(b[row], column, bits); }

   private:
    static PEERLOOM_INLINE void put(u32* row, u32 column, Bits bits) {
      if constexpr (per_word == 1) bits = to_tf32(bits);
      copy_bits(reinterpret_cast<Bits*>(row) + column, &bits);
    }
  };

  PEERLOOM_INLINE void multiply(const Panels& panels) {
#pragma unroll
    for (u32 step = 0; step < 2; ++step) {
      const u32 word = 8 * step + thread_index() % 4;
      u32 b[across][2];
#pragma unroll
      for (u32 j = 0; j < across; ++j) {
        const u32* const row = panels.b[left() + 8 * j + quad()];
        b[j][0] = row[word];
        b[j][1] = row[word + 4];
      }
#pragma unroll
      for (u32 i = 0; i < down; ++i) {
        const u32* const upper = panels.a[top() + 16 * i + quad()];
        const u32* const lower = panels.a[top() + 16 * i + quad() + 8];
        const u32 a[4] = {upper[word], lower[word], upper[word + 4], lower[word + 4]};
#pragma unroll
        for (u32 j = 0; j < across; ++j) warp_multiply<Element>(sums_[i][j], a, b[j]);
      }
    }
  }

  template <class Visit>
  PEERLOOM_INLINE void each(Visit&& visit) const {
#pragma unroll
    for (u32 n = 0; n < down * across * 4; ++n) {
      const u32 i = n / 4 / across;
      const u32 j = n / 4 % across;
      visit(top() + 16 * i + quad() + n % 4 / 2 * 8, left() + 8 * j + thread_index() % 4 * 2 + n % 2,
            sums_[i][j][n % 4]);
    }
  }

 private:
  static PEERLOOM_INLINE u32 top() { return thread_index() / warp_threads / 4 * (Rows / 2); }
  static PEERLOOM_INLINE u32 left() { return thread_index() / warp_threads % 4 * (Columns / 4); }
  /// Four threads share a row of a fragment.
  static PEERLOOM_INLINE u32 quad() { return thread_index() % warp_threads / 4; }

  float sums_[down][across][4] = {};
};

}  // namespace peerloom::detail::gemm
