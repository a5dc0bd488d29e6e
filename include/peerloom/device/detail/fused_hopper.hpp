#pragma once

// The kernel of a fused product for Hopper. The warps that multiply never wait for a peer or for a fence.
// Of those that help, the first loads, the second signals finished tiles, and the other two take jobs.

// A call would make the compiler wait for each `wgmma` before it starts the next.
#define PEERLOOM_COLD PEERLOOM_INLINE

#include "peerloom/device/detail/fused_jobs.hpp"
#include "peerloom/device/detail/gemm_pipeline.hpp"

namespace peerloom::detail::gemm::hopper {

/// As `BlockCrew`.
struct WarpCrew {
  static constexpr u32 loads = 16;

  static PEERLOOM_INLINE u32 index() { return lane(); }
  static PEERLOOM_INLINE u32 count() { return warp_threads; }
  static PEERLOOM_INLINE void join() { warp_barrier(); }

  template <class Question>
  static PEERLOOM_INLINE u32 ask(Question&& question) {
    u32 answer = 0;
    if (lane() == 0) answer = question();
    warp_barrier();
    return from_first_lane(answer);
  }
};

template <class Plan>
class FusedBlock {
  using Pipe = Pipeline<Plan>;
  using Way = Course<Plan>;
  static_assert(Plan::cluster <= 2 && Pipe::no_row == Way::no_row);
  /// Tickets that stand for no tile: there is none left, and the first block has yet to say.
  static constexpr u32 no_tile = ~0U;
  static constexpr u32 untold = no_tile - 1;
  /// The first block of a cluster is ahead of the second by at most a tile for each stage, and the one it
  /// holds.
  static constexpr u32 inbox_length = 2 * (Pipe::most_stages + 1);

 public:
  PEERLOOM_INLINE explicit FusedBlock(const FusedLaunch& launch)
      : course_(launch.problem, launch.route), pipe_(launch.factors, launch.problem) {}

  PEERLOOM_INLINE void run() {
    if (thread_index() < inbox_length) store_word(inbox(thread_index()), untold);
    if (thread_index() == 0) {
      stored().start(Pipe::warps);
      heard().start(1);
    }
    pipe_.start();
    follow_previous_kernel();
    if (Pipe::multiplies()) {
      if constexpr (Pipe::groups > 1) take_registers<192>();
      multiply();
      cluster_barrier();
    } else {
      if constexpr (Pipe::groups > 1) give_up_registers<120>();
      const u32 helper = Pipe::warp() - Pipe::warps;
      if (helper == 0) {
        load();
      } else if (helper == 1) {
        signal_tiles();
      } else {
        take_jobs(helper % 2 == 0);
      }
      warp_barrier();
      cluster_barrier();
      if (helper == 0) course_.end_block(WarpCrew{});
    }
  }

 private:
  // A ticket goes from the first block of a cluster to the second's inbox, with a tile's first stage to the
  // warps that multiply, and from those to the one that signals.
  PEERLOOM_INLINE Barrier stored() const { return {pipe_.spare()}; }
  PEERLOOM_INLINE Barrier heard() const { return {pipe_.spare() + 8}; }
  PEERLOOM_INLINE u32 stored_ticket() const { return pipe_.spare() + 16; }
  PEERLOOM_INLINE u32 stage_ticket() const { return pipe_.spare() + 32 + 4 * pipe_.stage(); }
  PEERLOOM_INLINE u32 inbox(u32 turn) const { return pipe_.spare() + 128 + 4 * (turn % inbox_length); }

  PEERLOOM_INLINE auto tiling() const { return course_.tiling(course_.route.rounds); }
  PEERLOOM_INLINE Corner corner_of(u32 ticket) const {
    Corner corner = tiling().corner(ticket);
    corner.row += Pipe::rank_in_cluster() * Plan::rows;
    return corner;
  }

  PEERLOOM_INLINE bool may_store(u32 round) {
    if (Way::gathers || round == open_round_) return true;
    open_round_ = round;
    return course_.await_slot(round);
  }

  PEERLOOM_INLINE u32 take_tile(u32 turn) {
    const bool stopped = turn == 0 && !course_.may_start();
    for (;;) {
      const u32 ticket = course_.take(Way::tiles);
      if (stopped || ticket >= tiling().count()) return no_tile;
      const Corner corner = tiling().corner(ticket);
      if (course_.has_rows(corner)) return may_store(corner.batch) ? ticket : no_tile;
    }
  }

  PEERLOOM_INLINE u32 next_tile(u32 turn) {
    if (Pipe::rank_in_cluster() == 0) {
      const u32 ticket = take_tile(turn);
      if constexpr (Plan::cluster > 1) tell_word(1, inbox(turn), ticket);
      return ticket;
    }
    u32 ticket = untold;
    while (ticket == untold) ticket = hear_word(inbox(turn));
    store_word(inbox(turn), untold);
    // The first block has seen it, but this one must acquire it too.
    if (ticket != no_tile) may_store(tiling().corner(ticket).batch);
    return ticket;
  }

  /// How many sections of a round have arrived, which is more than `known`. If the group has failed it says
  /// all: the tile must go on, and this rank's host will hear that it is worthless.
  PEERLOOM_INLINE u32 await_sections(u32 round, u32 known) const {
    const u32 sections = course_.route.sections;
    u32 more = leading_votes(known + lane() < sections && course_.arrival(round, known + lane()).is_met());
    warp_barrier();
    if (more == 0)
      more = WarpCrew::ask([&] { return course_.await(course_.arrival(round, known)) ? 1 : sections; });
    fence_for_bulk_load();
    return known + more;
  }

  PEERLOOM_INLINE void load() {
    u32 round = 0;
    u32 arrived = 0;
#pragma unroll 1
    for (u32 turn = 0;; ++turn) {
      const u32 ticket = WarpCrew::ask([&] {
        const u32 next = next_tile(turn);
        pipe_.await_room();
        store_word(stage_ticket(), next);
        if (next == no_tile) pipe_.skip_stage();
        return next;
      });
      if (ticket == no_tile) return;
      const Corner corner = corner_of(ticket);
      if (corner.batch != round) arrived = 0;
      round = corner.batch;
      // Memory would be idle while the first rows are on their way.
      if (Way::gathers && turn == 0 && lane() < Pipe::most_stages && lane() * box < course_.problem.depth)
        pipe_.prefetch_b(0, corner.column, lane() * box);
      u32 tops[Pipe::groups];
#pragma unroll
      for (u32 i = 0; i < Pipe::groups; ++i)
        tops[i] = course_.in_factor({round, corner.row + i * box, 0}).row;
      const u32 batch = course_.in_factor(corner).batch;
      const u32 depth = course_.problem.depth;
#pragma unroll 1
      for (u32 done = 0, end = depth; done < depth; done = end) {
        if constexpr (Way::gathers) {
          if (done / Way::section_columns >= arrived) arrived = await_sections(round, arrived);
          end = least(depth, arrived * Way::section_columns);
        }
        pipe_.fill_stages(batch, tops, corner.column, done, end);
      }
    }
  }

  PEERLOOM_INLINE void multiply() {
#pragma unroll 1
    for (u32 turn = 0, ticket = 0; ticket != no_tile; ++turn) {
      pipe_.await_stage();
      ticket = from_first_lane(load_word(stage_ticket()));
      if (ticket != no_tile) {
        typename Pipe::Sums sums;
        pipe_.multiply_tile(sums);
        store_tile(corner_of(ticket), sums);
      }
      heard().wait(turn % 2 ^ 1);
      if (thread_index() == 0) store_word(stored_ticket(), ticket);
      warp_barrier();
      if (lane() == 0) stored().arrive();
    }
  }

  /// Each row of a strip may have another owner, so it is stored by eight threads and not by a bulk copy.
  PEERLOOM_INLINE void store_tile(Corner corner, typename Pipe::Sums& sums) {
    const Problem& problem = course_.problem;
    const u32 round = corner.batch;
    const u32 top = corner.row + Pipe::warp() * strip_rows;
    constexpr u32 passes = strip_rows / 4;
    // Where this thread's rows go. In a one-shot all-reduce, on rank 0.
    char* lines[passes];
#pragma unroll
    for (u32 i = 0; i < passes; ++i) {
      const typename Way::Spot spot = course_.spot_of(top + lane() / 8 + 4 * i);
      lines[i] =
          !course_.exists(round, spot) ? nullptr
          : Way::gathers
              ? problem.d.data + (course_.first_row(round, spot.part) + spot.row) * problem.d.row * 2
              : course_.route.workspaces[spot.part] + course_.offset_of(round, course_.rank(), spot.row);
    }
    const u32 rows[2] = {course_.row_in_result(round, top + Pipe::own_row(0)),
                         course_.row_in_result(round, top + Pipe::own_row(1))};
#pragma unroll
    for (u32 part = 0; part < Pipe::b_boxes; ++part) {
      float* const values = sums + part * Pipe::strip_values;
      const u32 left = corner.column + part * box;
      pipe_.scale(values);
      if constexpr (Way::gathers) pipe_.add(values, 0, rows, left);
      const u32 strip =
          pipe_.template fill_strip < Way::gathers ? Plan::activation : Activation::none > (values);
      warp_barrier();
      const u32 column = left + lane() % 8 * 8;
#pragma unroll
      for (u32 i = 0; i < passes; ++i) {
        const Vector run = load_vector(Pipe::in_strip(strip, lane() / 8 + 4 * i, lane() % 8));
        if (lines[i] != nullptr && column < problem.columns) deliver(lines[i] + 2 * u64{column}, run);
      }
    }
  }

  PEERLOOM_INLINE void deliver(char* to, Vector run) const {
    if (!Way::one_shot) return store(to, run);
    const u64 offset = to - course_.route.workspaces[0];
    course_.each_owner(0, [&](char* workspace) { store(workspace + offset, run); });
  }

  /// The barrier puts the tile's stores before this warp's signals.
  PEERLOOM_INLINE void signal_tiles() const {
#pragma unroll 1
    for (u32 turn = 0;; ++turn) {
      stored().wait(turn % 2);
      const u32 ticket = load_word(stored_ticket());
      warp_barrier();
      if (ticket == no_tile) return;
      if (lane() == 0) heard().arrive();
      course_.end_tile(WarpCrew{}, corner_of(ticket));
    }
  }

  template <typename Way::List List>
  PEERLOOM_INLINE void take_all() const {
    const Jobs<Plan, WarpCrew> jobs(course_);
    const u32 count = course_.count_of(List);
#pragma unroll 1
    for (bool well = true; well;) {
      const u32 ticket = WarpCrew::ask([&] { return course_.take(List); });
      if (ticket >= count * course_.route.rounds) return;
      well = List == Way::leading_jobs ? jobs.lead(ticket / count, ticket % count)
                                       : jobs.collect(ticket / count, ticket % count);
    }
  }

  /// A collecting job waits for the peers' leading ones, so each list has a warp of its own.
  PEERLOOM_INLINE void take_jobs(bool leads) const {
    if (WarpCrew::ask([&] { return course_.may_start(); }) == 0) return;
    const bool collects = course_.count_of(Way::collecting_jobs) != 0;
    if (leads || !collects) take_all<Way::leading_jobs>();
    if (collects) take_all<Way::collecting_jobs>();
  }

  Way course_;
  Pipe pipe_;
  /// The latest whose slot the loading thread has found free.
  u32 open_round_ = 0;
};

}  // namespace peerloom::detail::gemm::hopper
