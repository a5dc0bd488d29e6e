#pragma once

#include <cstddef>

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
};

/// Combines the sources from left to right, and writes the result to every destination. 16-bit floats are
/// accumulated in float32 and rounded once. An average then divides by `divisor`; other operations ignore it.
using Reducer = void (*)(const Operands& operands, int divisor);

/// The reducer for the widest SIMD that this CPU has. Cheap enough to call for every collective.
Reducer reducer(DataType type, Reduce op);

/// Copies the one source to every destination that is not the source itself.
void copy(const Operands& operands);

}  // namespace peerloom::backend::cpu
