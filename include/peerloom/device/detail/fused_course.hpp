#pragma once

// Where the rows of a fused product are, and the signals that go with them. See `Route`.
//
// A barrier of the group comes before the kernel, so all peers have left their last call. Every signal that
// a rank is sent is one that it waits for, so its last block can clear the counters.
//
// Work is handed out by *tickets*, in an order in which nothing waits for anything later. So a rank gets on
// with however few of its blocks are resident. A *crew* is the threads that do one piece of work together.

#include "peerloom/device/detail/fused_layout.hpp"
#include "peerloom/device/detail/gemm_tile.hpp"
#include "peerloom/device/kernel.hpp"

namespace peerloom::detail::gemm {

PEERLOOM_INLINE u32 least(u32 a, u32 b) { return a < b ? a : b; }

/// How much of [first, first + count) lies in [other, other + other_count).
PEERLOOM_INLINE u32 common(u32 first, u32 count, u32 other, u32 other_count) {
  const u32 start = first > other ? first : other;
  const u32 end = least(first + count, other + other_count);
  return end > start ? end - start : 0;
}

template <class Plan>
class Course {
  using Bits = typename Plan::Element::Bits;

 public:
  static constexpr bool gathers = Plan::fusion == Fusion::all_gather;
  static constexpr bool one_shot = Plan::fusion == Fusion::all_reduce_one_shot;
  static constexpr bool two_shot = Plan::fusion == Fusion::all_reduce_two_shot;
  static constexpr u32 section_columns = Route::section_bytes / sizeof(Bits);
  static constexpr u32 no_row = ~0U;
  /// What a ticket stands for. A tile's is for its whole cluster.
  enum List : u32 { tiles, leading_jobs, collecting_jobs };

  PEERLOOM_INLINE Course(const Problem& given, const Route& way) : problem(given), route(way) {}

  PEERLOOM_INLINE u32 rank() const { return route.self.rank; }
  static PEERLOOM_INLINE constexpr u32 ranks() { return Plan::ranks; }

  // Rows. A round's parts lie one below the other, and that is what tiles are cut from.

  PEERLOOM_INLINE u32 parts() const { return one_shot ? 1 : ranks(); }
  PEERLOOM_INLINE u32 part_of(u32 owner) const { return one_shot ? 0 : owner; }

  /// In the operands that have the rows of all parts.
  PEERLOOM_INLINE u32 first_row(u32 round, u32 part) const {
    return two_shot ? (round * ranks() + part) * route.part_rows
                    : part * route.rows + round * route.part_rows;
  }
  PEERLOOM_INLINE u32 rows_of(u32 round, u32 part) const {
    return common(two_shot ? first_row(round, part) : round * route.part_rows, route.part_rows, 0,
                  route.rows);
  }

  /// A round's row, as a part and a row of that.
  struct Spot {
    u32 part;
    u32 row;
  };
  PEERLOOM_INLINE Spot spot_of(u32 row) const { return {row / route.part_rows, row % route.part_rows}; }
  PEERLOOM_INLINE bool exists(u32 round, Spot spot) const {
    return spot.part < parts() && spot.row < rows_of(round, spot.part);
  }
  PEERLOOM_INLINE u32 row_in_result(u32 round, u32 row) const {
    const Spot spot = spot_of(row);
    return exists(round, spot) ? first_row(round, spot.part) + spot.row : no_row;
  }

  /// Where in `a` the tile starts that has this corner. A corner's batch is its round.
  PEERLOOM_INLINE Corner in_factor(Corner corner) const {
    if (gathers) return {corner.batch % route.slots, corner.row, corner.column};
    const Spot spot = spot_of(corner.row);
    return {0, first_row(corner.batch, spot.part) + spot.row, corner.column};
  }

  /// Where in any workspace a sender's row is. Sums come as if from further senders.
  PEERLOOM_INLINE u32 offset_of(u32 round, u32 sender, u32 row) const {
    return counters::bytes + round % route.slots * route.slot_bytes +
           (sender * route.part_rows + row) * route.row_bytes;
  }

  /// Calls `visit(workspace)` for the ranks that sum a part.
  template <class Visit>
  PEERLOOM_INLINE void each_owner(u32 part, Visit&& visit) const {
    if constexpr (one_shot) {
#pragma unroll 1
      for (u32 i = 0; i < ranks(); ++i) visit(workspace_after(i));
    } else {
      visit(route.workspaces[part]);
    }
  }
  /// Ranks that go through their peers in this order do not all start on the same link.
  PEERLOOM_INLINE char* workspace_after(u32 steps) const {
    const u32 peer = rank() + steps;
    return route.workspaces[peer < ranks() ? peer : peer - ranks()];
  }

  // Work

  PEERLOOM_INLINE auto tiling(u32 rounds = 1) const {
    return Tiling<Plan::rows * Plan::cluster, Plan::columns>(rounds, parts() * route.part_rows,
                                                             problem.columns);
  }
  /// The last round may end well before its parts do.
  PEERLOOM_INLINE bool has_rows(Corner corner) const {
    const Spot top = spot_of(corner.row);
    return exists(corner.batch, top) || (top.row + Plan::rows * Plan::cluster > route.part_rows &&
                                         exists(corner.batch, {top.part + 1, 0}));
  }

  PEERLOOM_INLINE u32 job_rows(List list) const {
    return gathers || list == collecting_jobs ? route.copy_rows : route.sum_rows;
  }
  PEERLOOM_INLINE u32 jobs_in_part(List list) const { return (route.part_rows - 1) / job_rows(list) + 1; }

  /// Those after this rank's. It has its own sums already.
  static PEERLOOM_INLINE constexpr u32 collected_parts() {
    return two_shot && ranks() > 1 ? ranks() - 1 : ranks();
  }

  /// In a round. With no tile, it falls to collecting jobs to wait for what is gathered.
  PEERLOOM_INLINE u32 count_of(List list) const {
    if (list == tiles) return tiling().count();
    if (list == leading_jobs) return route.sections * jobs_in_part(list);
    const bool collects = two_shot || (gathers && (route.gathered.data != nullptr || problem.columns == 0));
    return collects ? route.sections * collected_parts() * jobs_in_part(list) : 0;
  }

  PEERLOOM_INLINE u32 take(List list) const {
    return static_cast<u32>(
        fetch_add(counter(rank(), counters::tickets + list * counters::tickets_apart), 1));
  }

  // Waits, by one thread. Each returns false if the group has failed.

  /// Whether the barrier before this kernel was passed.
  PEERLOOM_INLINE bool may_start() const { return !has_given_up(route.self); }

  /// Until this rank may write the round's slot on all ranks.
  PEERLOOM_INLINE bool await_slot(u32 round) const {
    return round < route.slots || await({counter(rank(), counters::freed + round % route.slots),
                                         round / route.slots * u64{ranks()}});
  }

  /// A counter, and what it is to reach.
  struct Goal {
    const u64* word;
    u64 value;

    /// Pairs with the signals of `announce` and `end_reading`.
    PEERLOOM_INLINE bool is_met() const { return load_acquire(word) >= value; }
  };

  /// All senders' rows of a section. The earlier rounds of its slot were full.
  PEERLOOM_INLINE Goal arrival(u32 round, u32 section) const {
    const u64 rows = u64{round / route.slots} * route.part_rows + rows_of(round, part_of(rank()));
    return {section_counter(rank(), round, section), ranks() * rows * columns_of(section)};
  }
  /// The sums of all other parts.
  PEERLOOM_INLINE Goal sums(u32 round, u32 section) const {
    const u64 rows = u64{round / route.slots} * (ranks() - 1) * route.part_rows +
                     common(first_row(round, 0), ranks() * route.part_rows, 0, route.rows) -
                     rows_of(round, rank());
    return {section_counter(rank(), round, section) + 1, rows * columns_of(section)};
  }

  PEERLOOM_INLINE bool await(Goal goal) const {
    // Each acquire empties the multiprocessor's cache, so polls have none.
    const auto seems_met = [&] {
      nap();
      return load_relaxed(goal.word) >= goal.value;
    };
    return goal.is_met() ||
           (attend(route.self,
                   {Fault::wait_timeout, Fault::wait_abandoned, {Fault::in_product}, Awaited::any_rank},
                   seems_met) &&
            goal.is_met());
  }

  // Signals, by a crew whose accesses they follow.

  /// Some rows of a section have been written on all ranks or, if they are sums, on all others.
  template <class Crew>
  PEERLOOM_INLINE void announce(Crew crew, u32 round, u32 section, u32 rows) const {
    crew.join();
    for (u32 peer = crew.index(); peer < ranks(); peer += crew.count()) {
      if (gathers || peer != rank())
        add(section_counter(peer, round, section) + (gathers ? 0 : 1), rows * columns_of(section));
    }
  }

  /// A block has stored a tile. That was the last that it read of the gathered rows, or its owners have it.
  template <class Crew>
  PEERLOOM_INLINE void end_tile(Crew crew, Corner corner) const {
    const u32 round = corner.batch;
    if (gathers) return end_reading(crew, round);
    crew.join();
    const u32 columns = least(Plan::columns, route.width - corner.column);
    for (u32 owner = crew.index(); owner < ranks(); owner += crew.count()) {
      const u32 part = part_of(owner);
      const u32 rows = common(corner.row, Plan::rows, part * route.part_rows, rows_of(round, part));
#pragma unroll 1
      for (u32 first = corner.column / section_columns * section_columns;
           rows != 0 && first < corner.column + columns; first += section_columns) {
        add(section_counter(owner, round, first / section_columns),
            rows * common(first, section_columns, corner.column, columns));
      }
    }
  }

  /// The rank's last reader of a slot tells all ranks, if a later round needs it.
  template <class Crew>
  PEERLOOM_INLINE void end_reading(Crew crew, u32 round) const {
    if (round + route.slots >= route.rounds) return;
    const u32 slot = round % route.slots;
    const u64 readers =
        count_of(collecting_jobs) + (gathers ? count_of(tiles) * Plan::cluster : count_of(leading_jobs));
    if (!is_last(crew, counters::read + slot, (round / route.slots + 1) * readers)) return;
    for (u32 peer = crew.index(); peer < ranks(); peer += crew.count())
      add(counter(peer, counters::freed + slot), 1);
  }

  /// A crew of each block calls it, when all of the block's work is done.
  template <class Crew>
  PEERLOOM_INLINE void end_block(Crew crew) const {
    if (!is_last(crew, counters::ended_blocks, block_count())) return;
    const u32 words = counters::sections + 2 * route.slots * route.sections;
    for (u32 word = crew.index(); word < words; word += crew.count()) store_relaxed(counter(rank(), word), 0);
  }

  const Problem& problem;
  const Route& route;

 private:
  PEERLOOM_INLINE u64* counter(u32 owner, u32 word) const {
    return reinterpret_cast<u64*>(route.workspaces[owner]) + word;
  }
  PEERLOOM_INLINE u64* section_counter(u32 owner, u32 round, u32 section) const {
    return counter(owner, counters::sections + 2 * (round % route.slots * route.sections + section));
  }
  PEERLOOM_INLINE u32 columns_of(u32 section) const {
    return least(section_columns, route.width - section * section_columns);
  }

  static PEERLOOM_INLINE void add(u64* word, u32 value) { device::signal(word, Signal::add, value); }

  /// Counts a crew in. The last one then follows the accesses of all.
  template <class Crew>
  PEERLOOM_INLINE bool is_last(Crew crew, u32 word, u64 total) const {
    crew.join();
    return crew.ask([&] { return fetch_add_ordered(counter(rank(), word), 1) + 1 == total; }) != 0;
  }
};

}  // namespace peerloom::detail::gemm
