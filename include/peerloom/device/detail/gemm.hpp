#pragma once

// The general kernel of a matrix product, for any device, strides and alignment. A block stages a panel of
// each factor at a time, and a *core* multiplies the two.

#include "peerloom/device/detail/gemm_tile.hpp"

namespace peerloom::detail::gemm {

inline constexpr u32 threads = lone_thread ? 1 : general_threads;

/// The columns of a panel. A lone thread takes more, since it puts its sums away between panels.
template <class Element>
inline constexpr u32 panel_depth = lone_thread ? 64 : 64 / sizeof(typename Element::Bits);

/// Brings `Rows` rows of a factor in, a panel at a time, with zeros past its ends. `Deep` says that its
/// elements are nearer along a row than along a column.
template <class Element, u32 Rows, bool Deep>
class Feed {
  static constexpr u32 depth = panel_depth<Element>;
  static constexpr u32 run = Run<Element>::length;
  static constexpr u32 runs_in_line = (Deep ? depth : Rows) / run;
  static constexpr u32 runs = Rows * depth / run / threads;

 public:
  PEERLOOM_INLINE Feed(const Matrix& matrix, Corner first, u32 rows, u32 columns)
      : matrix_(matrix), first_(first), rows_(rows), columns_(columns) {}

  /// Starts to load the panel at a column. A lone thread has nothing to do meanwhile, and no room for it.
  PEERLOOM_INLINE void fetch(u32 column) {
    first_.column = column;
    if constexpr (!lone_thread) {
#pragma unroll
      for (u32 i = 0; i < runs; ++i) held_[i] = read(place_of(i));
    }
  }

  /// Calls `put(row, column, bits)` for this thread's part of that panel.
  template <class Put>
  PEERLOOM_INLINE void deliver(Put&& put) const {
#pragma unroll(lone_thread ? 1 : runs)
    for (u32 i = 0; i < runs; ++i) {
      const Corner at = place_of(i);
      const auto values = bit_cast<Run<Element>>(lone_thread ? read(at) : held_[lone_thread ? 0 : i]);
#pragma unroll
      for (u32 e = 0; e < run; ++e) put(at.row + (Deep ? 0 : e), at.column + (Deep ? e : 0), values.bits[e]);
    }
  }

 private:
  /// Within the panel.
  static PEERLOOM_INLINE Corner place_of(u32 i) {
    const u32 index = i * threads + thread_index();
    const u32 line = index / runs_in_line;
    const u32 along = index % runs_in_line * run;
    return {0, Deep ? line : along, Deep ? along : line};
  }

  PEERLOOM_INLINE Vector read(Corner within) const {
    const Corner at{first_.batch, first_.row + within.row, first_.column + within.column};
    if (at.row >= rows_ || at.column >= columns_) return {0, 0};
    return Run<Element>::read(element_of<Element>(matrix_, at), Deep ? matrix_.column : matrix_.row,
                              Deep ? columns_ - at.column : rows_ - at.row);
  }

  const Matrix& matrix_;
  Corner first_;
  u32 rows_;
  u32 columns_;
  Vector held_[lone_thread ? 1 : runs];
};

/// Multiplies in float32 with no tensor core. A tile is cut into *patches*, whose sums fit the registers.
/// A thread has one, and a lone thread all.
template <class Element, u32 Rows, u32 Columns>
class PlainCore {
  using Bits = typename Element::Bits;
  static constexpr u32 depth = panel_depth<Element>;
  static constexpr u32 patch_rows = lone_thread ? 4 : Rows / 16;
  static constexpr u32 patch_columns = lone_thread ? 16 : Columns / 16;
  static constexpr u32 patches = Rows / patch_rows * (Columns / patch_columns) / threads;
  /// Against columns that fall into one bank, or one set of a cache.
  static constexpr u32 padding = lone_thread ? 16 : 4;
  using Line = Floats<patch_columns>;

  struct Patch {
    Line rows[patch_rows];
  };

 public:
  struct alignas(64) Panels {
    float a[depth][Rows + padding];
    float b[depth][Columns + padding];

    PEERLOOM_INLINE void put_a(u32 row, u32 column, Bits bits) { a[column][row] = Element::widen(bits); }
    PEERLOOM_INLINE void put_b(u32 row, u32 column, Bits bits) { b[column][row] = Element::widen(bits); }
  };

  PEERLOOM_INLINE void multiply(const Panels& panels) {
#pragma unroll 1
    for (u32 i = 0; i < patches; ++i) {
      const Corner at = corner_of(i);
      Patch sums = sums_[i];
#pragma unroll 4
      for (u32 k = 0; k < depth; ++k) {
        Line b;
        copy_bits(&b, reinterpret_cast<const Line*>(&panels.b[k][at.column]));
#pragma unroll
        for (u32 r = 0; r < patch_rows; ++r) multiply_add(sums.rows[r], panels.a[k][at.row + r], b);
      }
      sums_[i] = sums;
    }
  }

  /// Calls `visit(row, column, sum)` for this thread's part of the tile.
  template <class Visit>
  PEERLOOM_INLINE void each(Visit&& visit) const {
    constexpr u32 in_patch = patch_rows * patch_columns;
#pragma unroll(lone_thread ? 1 : in_patch)
    for (u32 i = 0; i < patches * in_patch; ++i) {
      const Corner at = corner_of(i / in_patch);
      const u32 r = i % in_patch / patch_columns;
      const u32 c = i % patch_columns;
      visit(at.row + r, at.column + c, sums_[i / in_patch].rows[r][c]);
    }
  }

 private:
  /// Threads lie along a row, where the result does. A lone thread goes down, and keeps its part of `b`.
  static PEERLOOM_INLINE Corner corner_of(u32 i) {
    constexpr u32 down = Rows / patch_rows;
    if constexpr (lone_thread) return {0, i % down * patch_rows, i / down * patch_columns};
    return {0, thread_index() / down * patch_rows, thread_index() % down * patch_columns};
  }

  Patch sums_[patches] = {};
};

template <class Plan, class Core>
PEERLOOM_INLINE void multiply_panels(const Problem& problem, Corner corner, Core& core,
                                     typename Core::Panels& panels) {
  using Element = typename Plan::Element;
  using Bits = typename Element::Bits;
  Feed<Element, Plan::rows, Plan::a_is_deep> a(problem.a, corner, problem.rows, problem.depth);
  Feed<Element, Plan::columns, Plan::b_is_deep> b(problem.b, {corner.batch, corner.column, 0},
                                                  problem.columns, problem.depth);
  a.fetch(0);
  b.fetch(0);
#pragma unroll 1
  for (u32 done = 0; done < problem.depth; done += panel_depth<Element>) {
    block_barrier();
    a.deliver([&](u32 row, u32 column, Bits bits) { panels.put_a(row, column, bits); });
    b.deliver([&](u32 row, u32 column, Bits bits) { panels.put_b(row, column, bits); });
    block_barrier();
    a.fetch(done + panel_depth<Element>);
    b.fetch(done + panel_depth<Element>);
    core.multiply(panels);
  }
}

/// Calls `visit(row, column, sum)` for this thread's part of a tile, counting from its corner.
template <class Plan, template <class, u32, u32> class AnyCore, class Visit>
PEERLOOM_INLINE void multiply_tile(const Problem& problem, Corner corner, Visit&& visit) {
  using Core = AnyCore<typename Plan::Element, Plan::rows, Plan::columns>;
  Core core;
  if constexpr (lone_thread) {
    // They are more than a CPU device's block storage.
    typename Core::Panels panels;
    multiply_panels<Plan>(problem, corner, core, panels);
  } else {
    multiply_panels<Plan>(problem, corner, core, *block_storage<typename Core::Panels, 1>());
  }
  core.each(visit);
}

template <class Plan>
PEERLOOM_INLINE void store_result(const Problem& problem, Corner at, float sum) {
  using Element = typename Plan::Element;
  const float value = activated<Plan::activation>(problem.alpha * sum + addend<Element>(problem, at));
  store(element_of<Element>(problem.d, at), Element::narrow(value));
}

/// A block for each tile.
template <class Plan, template <class, u32, u32> class AnyCore>
PEERLOOM_INLINE void run_general(const Problem& problem) {
  const Corner corner = Tiling<Plan::rows, Plan::columns>(problem).corner(block_index());
  follow_previous_kernel();
  multiply_tile<Plan, AnyCore>(problem, corner, [&](u32 row, u32 column, float sum) {
    const Corner at{corner.batch, corner.row + row, corner.column + column};
    if (holds(problem, at)) store_result<Plan>(problem, at, sum);
  });
}

}  // namespace peerloom::detail::gemm
