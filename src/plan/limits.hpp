#pragma once

#include <cstdint>

/// The largest plan that the verifier takes. The limits are far above real plans, and keep a stray number
/// from becoming a huge table.
namespace peerloom::plan::limits {

inline constexpr int ranks = 1024;
/// For a depth, a stage and a distance.
inline constexpr int rounds = 4096;
/// For each worker.
inline constexpr int threads = 1024;
inline constexpr int replicas = 1024;
inline constexpr int piece_bytes = 1 << 30;

// The rest are for all ranks together.

/// 64 ranks may each fill a GPU.
inline constexpr int workers = 16384;
/// In each of the four buffers.
inline constexpr int chunks = 1 << 22;
inline constexpr int flags = 1 << 22;
inline constexpr int steps = 1 << 23;
/// The chunks and flags that steps name, and the chunks that a stated result names.
inline constexpr std::int64_t operands = 1 << 25;

// These bound the time and memory of the proof itself.

/// Steps and the flags or packets that they await, times the iterations that the proof follows.
inline constexpr std::int64_t events = 1 << 28;
/// Busy workers, times the sum of them and of the signal steps of `depth` + 1 rounds.
inline constexpr std::int64_t clock_entries = 1 << 27;
/// Flags in use, times busy workers, times `depth` + 1.
inline constexpr std::int64_t clock_joins = std::int64_t{1} << 34;
/// The input chunks held by the sources of all reduces.
inline constexpr std::int64_t terms = 1 << 27;

}  // namespace peerloom::plan::limits
