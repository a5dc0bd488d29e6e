#pragma once

// The kernel of a matrix product for Hopper, and for aligned operands of 16 bits.
//
// A block stays for tile after tile. One thread of its first four warps keeps a ring of *stages* filled by
// bulk copies. Each further *group* of four warps multiplies 64 of the tile's rows. The blocks of a cluster
// have tiles above each other, so each loads its part of `b` for all.

#include "peerloom/device/detail/gemm_tile.hpp"
#include "peerloom/device/detail/tensor_cores.hpp"

namespace peerloom::detail::gemm::hopper {

template <class Plan>
class Block {
  using Element = typename Plan::Element;
  static constexpr u32 cluster = Plan::cluster;
  static constexpr u32 groups = Plan::rows / box;
  static constexpr u32 b_boxes = Plan::columns / box;
  static constexpr u32 warps = Plan::rows / strip_rows;

  // Shared memory has the stages, two strips a warp, and two barriers a stage.
  /// The swizzle repeats after so many bytes. As many again are left for the barriers.
  static constexpr u32 alignment = 1024;
  static constexpr u32 stage_bytes = (groups + b_boxes) * box_bytes;
  static constexpr u32 stages = (most_shared_bytes - 2 * alignment - 2 * warps * strip_bytes) / stage_bytes;
  static constexpr u32 strips = stages * stage_bytes;
  static constexpr u32 barriers = strips + 2 * warps * strip_bytes;

 public:
  PEERLOOM_INLINE explicit Block(const Launch& launch)
      : launch_(launch),
        problem_(launch.problem),
        memory_((shared_address(dynamic_storage<char>()) + alignment - 1) / alignment * alignment) {}

  PEERLOOM_INLINE void run() {
    if (thread_index() == 0) {
      for (u32 stage = 0; stage < stages; ++stage) {
        filled(stage).start(1);
        freed(stage).start(warps * cluster);
      }
      Barrier::publish();
    }
    cluster_barrier();
    follow_previous_kernel();
    // Neither side leaves while another block of the cluster may yet arrive at its barriers.
    if (thread_index() < group_threads) {
      if constexpr (groups > 1) give_up_registers<40>();
      if (thread_index() == 0) each_tile([&](Corner corner) { load_tile(corner); });
      warp_barrier();
      if constexpr (cluster > 1) cluster_barrier();
    } else {
      if constexpr (groups > 1) take_registers<232>();
      each_tile([&](Corner corner) {
        float sums[Plan::columns / 2];
        multiply_tile(sums);
        store_tile(corner, sums);
      });
      await_stores<0>();
      if constexpr (cluster > 1) cluster_barrier();
    }
  }

 private:
  static PEERLOOM_INLINE u32 rank_in_cluster() { return block_index() % cluster; }
  static PEERLOOM_INLINE u32 lane() { return thread_index() % warp_threads; }
  /// Among those that multiply.
  static PEERLOOM_INLINE u32 warp() { return (thread_index() - group_threads) / warp_threads; }

  PEERLOOM_INLINE Barrier filled(u32 stage) const { return {memory_ + barriers + 16 * stage}; }
  PEERLOOM_INLINE Barrier freed(u32 stage) const { return {memory_ + barriers + 16 * stage + 8}; }
  PEERLOOM_INLINE u32 box_in_stage(u32 index) const {
    return memory_ + stage_ * stage_bytes + index * box_bytes;
  }

  PEERLOOM_INLINE void advance() {
    if (++stage_ != stages) return;
    stage_ = 0;
    parity_ ^= 1;
  }

  template <class Visit>
  PEERLOOM_INLINE void each_tile(Visit&& visit) const {
    const Tiling<Plan::rows * cluster, Plan::columns> tiling(problem_);
#pragma unroll 1
    for (u32 tile = block_index() / cluster; tile < tiling.count(); tile += block_count() / cluster) {
      Corner corner = tiling.corner(tile);
      corner.row += rank_in_cluster() * Plan::rows;
      visit(corner);
    }
  }

  template <bool Deep>
  static PEERLOOM_INLINE Coordinates coordinates(const Matrix& factor, Corner at) {
    return {Deep ? at.column : at.row, Deep ? at.row : at.column, factor.batch != 0 ? at.batch : 0};
  }

  PEERLOOM_INLINE void load_tile(Corner corner) {
#pragma unroll 1
    for (u32 done = 0; done < problem_.depth; done += box, advance()) {
      freed(stage_).wait(parity_ ^ 1);
      filled(stage_).arrive_expecting(stage_bytes);
#pragma unroll
      for (u32 i = 0; i < groups; ++i) {
        const Corner at{corner.batch, corner.row + i * box, done};
        load_box<1>(box_in_stage(i), launch_.a, coordinates<Plan::a_is_deep>(problem_.a, at), filled(stage_));
      }
#pragma unroll
      for (u32 i = 0; i < b_boxes; ++i) {
        if (i % cluster != rank_in_cluster()) continue;
        const Corner at{corner.batch, corner.column + i * box, done};
        load_box<cluster>(box_in_stage(groups + i), launch_.b, coordinates<Plan::b_is_deep>(problem_.b, at),
                          filled(stage_));
      }
    }
  }

  PEERLOOM_INLINE void release(u32 stage) const {
    if (lane() < cluster) freed(stage).arrive_in(lane());
  }

  /// A stage is released once the next one's products have been started, so the tensor cores never run dry.
  PEERLOOM_INLINE void multiply_tile(float (&sums)[Plan::columns / 2]) {
    u32 previous = 0;
#pragma unroll 1
    for (u32 done = 0; done < problem_.depth; done += box, advance()) {
      filled(stage_).wait(parity_);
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

  /// A thread has, of every 8 columns, two in each of two rows that are 8 apart.
  PEERLOOM_INLINE void store_tile(Corner corner, float (&sums)[Plan::columns / 2]) {
    const u32 top = corner.row + warp() * strip_rows;
    const bool adds = problem_.c.data != nullptr || problem_.bias.data != nullptr;
#pragma unroll
    for (u32 part = 0; part < b_boxes; ++part) {
      constexpr u32 count = box / 2;
      float* const values = sums + part * count;
      const u32 left = corner.column + part * box;
#pragma unroll
      for (u32 i = 0; i < count; ++i) values[i] *= problem_.alpha;
      if (adds) {
#pragma unroll
        for (u32 i = 0; i < count; ++i) {
          const Corner at{corner.batch, top + lane() / 4 + i % 4 / 2 * 8,
                          left + i / 4 * 8 + lane() % 4 * 2 + i % 2};
          if (holds(problem_, at)) values[i] += addend<Element>(problem_, at);
        }
      }
      store_strip({left, top, corner.batch}, values);
    }
  }

  /// The warp's two strips take turns, so that one is being written while the other is copied out.
  PEERLOOM_INLINE void store_strip(Coordinates at, const float* values) {
    strip_ ^= 1;
    const u32 strip = memory_ + strips + (2 * warp() + strip_) * strip_bytes;
    await_stores<1>();
    warp_barrier();
#pragma unroll
    for (u32 i = 0; i < box / 2; i += 2) {
      const u32 row = lane() / 4 + i % 4 / 2 * 8;
      const u32 swizzled = i / 4 ^ lane() / 4;
      store_word(strip + row * box * 2 + swizzled * 16 + lane() % 4 * 4,
                 pair_of<Element>(activated<Plan::activation>(values[i]),
                                  activated<Plan::activation>(values[i + 1])));
    }
    fence_for_bulk_copy();
    warp_barrier();
    if (lane() == 0) store_box(launch_.d, at, strip);
  }

  const Launch& launch_;
  const Problem& problem_;
  u32 memory_;
  u32 stage_ = 0;
  u32 parity_ = 0;
  u32 strip_ = 0;
};

}  // namespace peerloom::detail::gemm::hopper
