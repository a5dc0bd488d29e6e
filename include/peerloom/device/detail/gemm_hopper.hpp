#pragma once

// The kernel of a matrix product for Hopper. A block stays for tile after tile, and has one more group of
// warps than multiply, whose first loads.

#include "peerloom/device/detail/gemm_pipeline.hpp"

namespace peerloom::detail::gemm::hopper {

template <class Plan>
class Block {
  using Pipe = Pipeline<Plan>;
  static constexpr u32 cluster = Plan::cluster;

 public:
  PEERLOOM_INLINE explicit Block(const Launch& launch)
      : launch_(launch), problem_(launch.problem), pipe_(launch.factors, launch.problem) {}

  PEERLOOM_INLINE void run() {
    pipe_.start();
    follow_previous_kernel();
    // Neither side leaves while another block of the cluster may yet arrive at its barriers.
    if (Pipe::multiplies()) {
      if constexpr (Pipe::groups > 1) take_registers<232>();
      each_tile([&](Corner corner) {
        typename Pipe::Sums sums;
        pipe_.multiply_tile(sums);
        store_tile(corner, sums);
      });
      await_stores<0>();
      if constexpr (cluster > 1) cluster_barrier();
    } else {
      if constexpr (Pipe::groups > 1) give_up_registers<40>();
      if (Pipe::loads()) {
        each_tile([&](Corner corner) { load_tile(corner); });
        admit_next_kernel();
      }
      warp_barrier();
      if constexpr (cluster > 1) cluster_barrier();
    }
  }

 private:
  template <class Visit>
  PEERLOOM_INLINE void each_tile(Visit&& visit) const {
    const Tiling<Plan::rows * cluster, Plan::columns> tiling(problem_);
#pragma unroll 1
    for (u32 tile = block_index() / cluster; tile < tiling.count(); tile += block_count() / cluster) {
      Corner corner = tiling.corner(tile);
      corner.row += Pipe::rank_in_cluster() * Plan::rows;
      visit(corner);
    }
  }

  PEERLOOM_INLINE void load_tile(Corner corner) {
    u32 tops[Pipe::groups];
#pragma unroll
    for (u32 i = 0; i < Pipe::groups; ++i) tops[i] = corner.row + i * box;
    pipe_.fill_stages(corner.batch, tops, corner.column, 0, problem_.depth);
  }

  PEERLOOM_INLINE void store_tile(Corner corner, typename Pipe::Sums& sums) {
    const u32 top = corner.row + Pipe::warp() * strip_rows;
    const auto within = [&](u32 row) { return row < problem_.rows ? row : Pipe::no_row; };
    const u32 rows[2] = {within(top + Pipe::own_row(0)), within(top + Pipe::own_row(1))};
#pragma unroll
    for (u32 part = 0; part < Pipe::b_boxes; ++part) {
      float* const values = sums + part * Pipe::strip_values;
      const u32 left = corner.column + part * box;
      pipe_.scale(values);
      pipe_.add(values, corner.batch, rows, left);
      await_stores<1>();
      warp_barrier();
      const u32 strip = pipe_.template fill_strip<Plan::activation>(values);
      fence_for_bulk_copy();
      warp_barrier();
      if (lane() == 0) store_box(launch_.d, {left, top, corner.batch}, strip);
    }
  }

  const Launch& launch_;
  const Problem& problem_;
  Pipe pipe_;
};

}  // namespace peerloom::detail::gemm::hopper
