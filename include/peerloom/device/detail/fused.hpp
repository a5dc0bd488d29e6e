#pragma once

// The general kernel of a fused product. A block takes tiles and jobs alike, from one list.

#include "peerloom/device/detail/fused_jobs.hpp"
#include "peerloom/device/detail/gemm.hpp"

namespace peerloom::detail::gemm {

struct BlockCrew {
  /// How many a thread has under way.
  static constexpr u32 loads = lone_thread ? 1 : 4;

  static PEERLOOM_INLINE u32 index() { return lone_thread ? 0 : thread_index(); }
  static PEERLOOM_INLINE u32 count() { return threads; }
  static PEERLOOM_INLINE void join() { block_barrier(); }

  /// What the first thread finds out. All then follow its accesses.
  template <class Question>
  static PEERLOOM_INLINE u32 ask(Question&& question) {
    if constexpr (lone_thread) return question();
    u32& answer = *block_storage<u32, 1>();
    block_barrier();
    if (index() == 0) answer = question();
    block_barrier();
    return answer;
  }
};

template <class Plan, template <class, u32, u32> class AnyCore>
class FusedBlock {
  using Element = typename Plan::Element;
  using Way = Course<Plan>;

 public:
  PEERLOOM_INLINE explicit FusedBlock(const FusedLaunch& launch) : course_(launch.problem, launch.route) {}

  /// What sends is listed a round ahead of what receives, so that little has to wait.
  PEERLOOM_INLINE void run() const {
    follow_previous_kernel();
    const u32 sending = course_.count_of(Way::gathers ? Way::leading_jobs : Way::tiles);
    const u32 receiving = course_.count_of(Way::gathers ? Way::tiles : Way::leading_jobs);
    const u32 all = sending + receiving + course_.count_of(Way::collecting_jobs);
    const u32 rounds = course_.route.rounds;
    const Jobs<Plan, BlockCrew> jobs(course_);
#pragma unroll 1
    for (bool well = BlockCrew::ask([&] { return course_.may_start(); }) != 0; well;) {
      const u32 ticket = BlockCrew::ask([&] { return course_.take(Way::tiles); });
      if (ticket >= rounds * all) break;
      // The first step has only what sends, and the last only what receives.
      const u32 step = (ticket + all - sending) / all;
      const u32 index = step == 0 ? ticket : (ticket - sending) % all + (step == rounds ? sending : 0);
      const bool sends = index < sending;
      const u32 round = sends ? step : step - 1;
      if (index >= sending + receiving) {
        if constexpr (Way::gathers || Way::two_shot) well = jobs.collect(round, index - sending - receiving);
      } else {
        const u32 in_list = sends ? index : index - sending;
        well = sends == Way::gathers ? jobs.lead(round, in_list) : run_tile(round, in_list);
      }
    }
    course_.end_block(BlockCrew{});
  }

 private:
  PEERLOOM_INLINE bool await_turn(u32 round) const {
    if (!Way::gathers) return BlockCrew::ask([&] { return course_.await_slot(round); }) != 0;
    bool came = true;
    for (u32 section = BlockCrew::index(); came && section < course_.route.sections; section += threads)
      came = course_.await(course_.arrival(round, section));
    return !block_any(!came);
  }

  PEERLOOM_INLINE bool run_tile(u32 round, u32 index) const {
    const Problem& problem = course_.problem;
    Corner corner = course_.tiling().corner(index);
    corner.batch = round;
    if (!course_.has_rows(corner)) return true;
    if (!await_turn(round)) return false;
    multiply_tile<Plan, AnyCore>(problem, course_.in_factor(corner), [&](u32 row, u32 column, float sum) {
      const typename Way::Spot spot = course_.spot_of(corner.row + row);
      column += corner.column;
      if (column >= problem.columns || !course_.exists(round, spot)) return;
      if constexpr (Way::gathers) {
        store_result<Plan>(problem, {0, course_.first_row(round, spot.part) + spot.row, column}, sum);
      } else {
        const u32 offset =
            course_.offset_of(round, course_.rank(), spot.row) + column * sizeof(typename Element::Bits);
        course_.each_owner(spot.part, [&](char* workspace) {
          store(workspace + offset, Element::narrow(problem.alpha * sum));
        });
      }
    });
    course_.end_tile(BlockCrew{}, corner);
    return true;
  }

  Way course_;
};

}  // namespace peerloom::detail::gemm
