#pragma once

#include <array>

#include "backend/cpu/reduce.hpp"
#include "base/names.hpp"

namespace peerloom::backend::cpu {

/// All the code for one element type on one SIMD target.
struct Routines {
  std::array<Reducer, Names<Reduce>::all.size()> by_op;
  Reducer scaled;
  /// Writes the one element of its source in the type that it is accumulated in.
  Reducer widen;
};

/// For the widest SIMD that this CPU has.
const Routines& routines(DataType type);

}  // namespace peerloom::backend::cpu
