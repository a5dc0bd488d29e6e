#pragma once

#include <cstddef>
#include <cstdint>

#include "peerloom/types.hpp"

namespace peerloom::backend::cpu {

/// The operands of one pass over memory. Pointers are aligned to their element type, and to no more.
/// A destination may be the same memory as a source, but does not overlap one in any other way.
struct Operands {
  const std::byte* const* sources;
  std::byte* const* destinations;
  int source_count;
  int destination_count;
  std::size_t bytes;
  /// For a scaled reducer: one per source, each from `factor_bits`.
  const std::uint64_t* factors = nullptr;
  /// For `stream_reduction` to set.
  std::uint64_t streamed = 0;
};

/// Combines the sources from left to right, and writes the result to every destination. 16- and 8-bit floats
/// are accumulated in float32 and rounded once. An average divides by `divisor` first; the others ignore it.
///
/// An 8-bit result that is too large becomes the largest finite value, as in NCCL. Only a result that is
/// infinite in float32 already stays so in float8_e5m2.
using Reducer = void (*)(const Operands& operands, int divisor);

/// The reducer for the widest SIMD that this CPU has. Cheap enough to call for every collective.
Reducer reducer(DataType type, Reduce op);

/// A sum of each source times its factor. Each product is rounded to the type that the sum is accumulated in.
Reducer scaled_reducer(DataType type);

/// A factor in the type that sums of `type` are accumulated in, in the low bytes of the result. Floats round
/// to nearest even and integers wrap. Throws `InvalidArgument` if an integer type is given a fraction.
std::uint64_t factor_bits(DataType type, double factor);
std::uint64_t factor_bits(DataType type, std::int64_t factor);
/// Likewise for one element of `type` in host memory.
std::uint64_t factor_bits_at(DataType type, const void* element);

/// Copies the one source to every destination that is not the source itself.
void copy(const Operands& operands);

}  // namespace peerloom::backend::cpu
