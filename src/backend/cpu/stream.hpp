#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/reduce.hpp"

namespace peerloom::backend::cpu {

inline constexpr std::size_t line = 64;
/// Of sources, and of destinations.
inline constexpr std::size_t most_streamed_operands = 64;

/// From how many bytes of input and output a rank, among `ranks`, does better to write past the caches.
std::size_t streaming_threshold(int ranks);

// As `copy` and as a `Reducer`, but they write some destinations past the caches, which spares reading those
// first. `streamed` has a bit for each of them, and at least one.

void stream_copy(const Operands& operands, std::uint64_t streamed);
void stream_reduction(Reducer reducer, const Operands& operands, int divisor, std::uint64_t streamed);

}  // namespace peerloom::backend::cpu
