#pragma once

// What the host and the kernels of fused calls must agree on.

#include "peerloom/device/detail/gemm_layout.hpp"

namespace peerloom::detail::gemm {

/// In a one-shot all-reduce every rank sums all rows. In a two-shot one, each sums a part for all.
enum class Fusion { all_gather, reduce_scatter, all_reduce_one_shot, all_reduce_two_shot };

/// A rank's workspace starts with counters, which are zero between calls. These count its 64-bit words.
namespace counters {

inline constexpr u32 most_slots = 8;
/// In all slots together.
inline constexpr u32 most_sections = 4096;

/// One for each list of work, in cache lines of their own.
inline constexpr u32 tickets = 0;
inline constexpr u32 tickets_apart = 16;
inline constexpr u32 ended_blocks = 48;
/// By slot: how many ranks, and how many readers of this rank, have been done with it.
inline constexpr u32 freed = 64;
inline constexpr u32 read = 80;
/// Two for each section of a slot: how many elements have arrived, and how many finished sums.
inline constexpr u32 sections = 96;

inline constexpr u32 bytes = 128 << 10;
static_assert(8 * (sections + 2 * most_sections) <= bytes);

}  // namespace counters

/// How the rows of a fused product pass between ranks.
///
/// They go in *rounds*, each with a *part* of every rank: the rows that it brings to an all-gather, or that
/// it is to sum. A round takes the next of the *slots* in every rank's workspace, which has a part's room for
/// each sender, and in a two-shot all-reduce as much again for the sums. A slot's columns are cut into
/// *sections*, each of which counts the elements that have arrived. So ranks need not agree on tiles.
struct Route {
  /// One access by each thread of a warp.
  static constexpr u32 section_bytes = 512;

  Identity self;
  /// Of a rank, or in an all-reduce of all.
  u32 rows;
  u32 width;
  u32 part_rows;
  u32 rounds;
  u32 slots;
  u32 sections;
  u32 row_bytes;
  u32 slot_bytes;
  /// How many rows of a section a job takes. This much is each rank's own choice.
  u32 copy_rows;
  u32 sum_rows;
  /// Of an all-gather. The second may be absent.
  Matrix brought;
  Matrix gathered;
  char* workspaces[most_ranks];
};

struct FusedLaunch {
  /// In an all-gather, `a` is the slots, as a batch.
  Problem problem;
  Route route;
};

namespace hopper {

/// Of the group of warps that do not multiply, all but one that loads and one that signals.
inline constexpr u32 job_warps = 2;

struct FusedLaunch {
  Factors factors;
  Problem problem;
  Route route;
};

}  // namespace hopper

/// Polling packets takes more registers.
inline constexpr int packet_norm_threads = 256;

struct Norm {
  char* output;
  char* residual;
  const char* weight;
  u32 rows;
  u32 width;
  float epsilon;
};

/// A norm with its all-reduce. The kernel takes as many arenas as there are ranks.
template <int Ranks>
struct ReducingNorm {
  Launch launch;
  Norm norm;
  char* arenas[Ranks];
};

}  // namespace peerloom::detail::gemm
