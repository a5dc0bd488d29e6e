#pragma once

// The heart of Hopper's kernels, for aligned operands of 16 bits.
//
// One warp keeps a ring of *stages* filled by bulk copies. The block's first warps, in *groups* of four,
// each multiply 64 of a tile's rows. The blocks of a cluster have tiles above each other, so each loads its
// part of `b` for all.

#include "peerloom/device/detail/gemm_tile.hpp"
#include "peerloom/device/detail/tensor_cores.hpp"

namespace peerloom::detail::gemm::hopper {

/// A block's shared memory, and one thread's place in the ring.
template <class Plan>
class Pipeline {
  using Element = typename Plan::Element;
  static constexpr u32 cluster = Plan::cluster;

 public:
  static constexpr u32 groups = Plan::rows / box;
  static constexpr u32 warps = Plan::rows / strip_rows;
  /// How many strips a warp's rows of a tile make.
  static constexpr u32 b_boxes = Plan::columns / box;
  using Sums = float[Plan::columns / 2];

 private:
  // Shared memory has the stages, two strips a warp, two barriers a stage, and some bytes to spare.
  /// The swizzle repeats after so many bytes. As many again are left for the last two.
  static constexpr u32 alignment = 1024;
  static constexpr u32 stage_bytes = (groups + b_boxes) * box_bytes;
  static constexpr u32 stages = (most_shared_bytes - 2 * alignment - 2 * warps * strip_bytes) / stage_bytes;
  static constexpr u32 strips = stages * stage_bytes;
  static constexpr u32 barriers = strips + 2 * warps * strip_bytes;

 public:
  static constexpr u32 most_stages = 15;
  static_assert(stages <= most_stages);

  PEERLOOM_INLINE Pipeline(const Factors& factors, const Problem& problem)
      : factors_(factors),
        problem_(problem),
        memory_((shared_address(dynamic_storage<char>()) + alignment - 1) / alignment * alignment) {}

  static PEERLOOM_INLINE u32 rank_in_cluster() { return block_index() % cluster; }
  static PEERLOOM_INLINE u32 warp() { return thread_index() / warp_threads; }
  static PEERLOOM_INLINE bool multiplies() { return warp() < warps; }

  static PEERLOOM_INLINE bool loads() { return warp() == warps; }

  /// 512 bytes.
  PEERLOOM_INLINE u32 spare() const { return memory_ + barriers + 512; }
  PEERLOOM_INLINE u32 stage() const { return stage_; }

  /// All threads call it, once the first has started any barriers of the kernel's own.
  PEERLOOM_INLINE void start() const {
    if (thread_index() == 0) {
      for (u32 stage = 0; stage < stages; ++stage) {
        filled(stage).start(1);
        freed(stage).start(warps * cluster);
      }
      Barrier::publish();
    }
    cluster_barrier();
  }

  // For the warp that loads.

  PEERLOOM_INLINE void await_room() const { freed(stage_).wait(parity_ ^ 1); }
  /// Hands a stage over with nothing in it.
  PEERLOOM_INLINE void skip_stage() const { filled(stage_).arrive(); }

  /// Loads the factors' columns from `first` to `end`. `tops` has each group's first row of `a`.
  PEERLOOM_INLINE void fill_stages(u32 batch, const u32 (&tops)[groups], u32 left, u32 first, u32 end) {
#pragma unroll 1
    for (u32 done = first; done < end; done += box, advance()) {
      await_room();
      if (is_elected()) fill_stage(batch, tops, left, done);
    }
  }

  PEERLOOM_INLINE void prefetch_b(u32 batch, u32 left, u32 done) const {
    each_own_box(batch, left, done, [&](u32 /*i*/, Coordinates at) { prefetch_box(factors_.b, at); });
  }

  // For the warps that multiply.

  PEERLOOM_INLINE void await_stage() const { filled(stage_).wait(parity_); }

  /// A stage is released once the next one's products have been started, so the tensor cores never run dry.
  PEERLOOM_INLINE void multiply_tile(Sums& sums) {
    u32 previous = 0;
#pragma unroll 1
    for (u32 done = 0; done < problem_.depth; done += box, advance()) {
      await_stage();
      begin_multiplies();
#pragma unroll
      for (u32 step = 0; step < box / 16; ++step) {
        group_multiply<Element, Plan::a_is_deep, Plan::b_is_deep>(
            sums, descriptor<Plan::a_is_deep>(box_in_stage(warp() / 4), step),
            descriptor<Plan::b_is_deep>(box_in_stage(groups), step), done + step);
      }
      commit_multiplies();
      await_multiplies<1>();
      if (done != 0) release(previous);
      previous = stage_;
    }
    await_multiplies<0>();
    pin(sums);
    release(previous);
  }

  // A thread has, of every 8 columns of a strip, two in each of two rows that are 8 apart.

  static constexpr u32 strip_values = box / 2;
  static constexpr u32 no_row = ~0U;

  /// Which of the strip's rows is this thread's upper or lower one.
  static PEERLOOM_INLINE u32 own_row(u32 which) { return lane() / 4 + which * 8; }

  PEERLOOM_INLINE void scale(float* values) const {
#pragma unroll
    for (u32 i = 0; i < strip_values; ++i) values[i] *= problem_.alpha;
  }

  /// Adds `c` and the bias. `rows` are the two rows' places in the result, or `no_row`.
  PEERLOOM_INLINE void add(float* values, u32 batch, const u32 (&rows)[2], u32 left) const {
    if (problem_.c.data == nullptr && problem_.bias.data == nullptr) return;
#pragma unroll
    for (u32 i = 0; i < strip_values; ++i) {
      const Corner at{batch, rows[i % 4 / 2], left + i / 4 * 8 + lane() % 4 * 2 + i % 2};
      if (at.row != no_row && at.column < problem_.columns) values[i] += addend<Element>(problem_, at);
    }
  }

  /// Returns where it is. The warp's two strips take turns, so that one is written while the other is read.
  template <Activation Which>
  PEERLOOM_INLINE u32 fill_strip(const float* values) {
    strip_ ^= 1;
    const u32 strip = memory_ + strips + (2 * warp() + strip_) * strip_bytes;
#pragma unroll
    for (u32 i = 0; i < strip_values; i += 2) {
      store_word(in_strip(strip, own_row(i % 4 / 2), i / 4) + lane() % 4 * 4,
                 pair_of<Element>(activated<Which>(values[i]), activated<Which>(values[i + 1])));
    }
    return strip;
  }

  /// Where one of a row's eight runs is, swizzled as bulk copies expect.
  static PEERLOOM_INLINE u32 in_strip(u32 strip, u32 row, u32 run) {
    return strip + row * box * 2 + (run ^ row % 8) * 16;
  }

 private:
  PEERLOOM_INLINE void advance() {
    if (++stage_ != stages) return;
    stage_ = 0;
    parity_ ^= 1;
  }

  PEERLOOM_INLINE Barrier filled(u32 stage) const { return {memory_ + barriers + 16 * stage}; }
  PEERLOOM_INLINE Barrier freed(u32 stage) const { return {memory_ + barriers + 16 * stage + 8}; }
  PEERLOOM_INLINE u32 box_in_stage(u32 index) const {
    return memory_ + stage_ * stage_bytes + index * box_bytes;
  }

  template <bool Deep>
  static PEERLOOM_INLINE Coordinates coordinates(const Matrix& factor, Corner at) {
    return {Deep ? at.column : at.row, Deep ? at.row : at.column, factor.batch != 0 ? at.batch : 0};
  }

  /// The boxes of `b` that this block loads for its cluster.
  template <class Visit>
  PEERLOOM_INLINE void each_own_box(u32 batch, u32 left, u32 done, Visit&& visit) const {
#pragma unroll
    for (u32 i = 0; i < b_boxes; ++i) {
      if (i % cluster == rank_in_cluster())
        visit(i, coordinates<Plan::b_is_deep>(problem_.b, {batch, left + i * box, done}));
    }
  }

  PEERLOOM_INLINE void fill_stage(u32 batch, const u32 (&tops)[groups], u32 left, u32 done) const {
    filled(stage_).arrive_expecting(groups * factors_.a_lines * box * 2 + b_boxes * box_bytes);
#pragma unroll
    for (u32 i = 0; i < groups; ++i) {
      load_box<1>(box_in_stage(i), factors_.a,
                  coordinates<Plan::a_is_deep>(problem_.a, {batch, tops[i], done}), filled(stage_));
    }
    each_own_box(batch, left, done, [&](u32 i, Coordinates at) {
      load_box<cluster>(box_in_stage(groups + i), factors_.b, at, filled(stage_));
    });
  }

  PEERLOOM_INLINE void release(u32 stage) const {
    if (lane() < cluster) freed(stage).arrive_in(lane());
  }

  const Factors& factors_;
  const Problem& problem_;
  u32 memory_;
  u32 stage_ = 0;
  u32 parity_ = 0;
  u32 strip_ = 0;
};

}  // namespace peerloom::detail::gemm::hopper
