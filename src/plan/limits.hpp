#pragma once

#include <cstdint>

/// The largest plan that the verifier takes. The limits are far above real plans, and keep a stray number
/// from becoming a huge table.
namespace peerloom::plan::limits {

inline constexpr int ranks = 1024;
/// For a depth, a stage and a distance.
inline constexpr int rounds = 4096;

// The rest are for all ranks together.

inline constexpr int workers = 4096;
/// In each of the four buffers.
inline constexpr int chunks = 1 << 22;
inline constexpr int flags = 1 << 22;
inline constexpr int steps = 1 << 23;
/// The chunks and flags that steps name, and the chunks that a stated result names.
inline constexpr std::int64_t operands = 1 << 25;

}  // namespace peerloom::plan::limits
