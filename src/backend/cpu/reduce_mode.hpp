#pragma once

// A program may flush subnormals, round another way or trap on overflow (linking with -ffast-math is enough
// for the first). A reduction gives the same bits on every rank, so it runs in the default mode regardless.

#include <cstdint>

#include "backend/cpu/reduce.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace peerloom::backend::cpu {

/// One read of the control register. False where there is no cheap way to know.
inline bool float_mode_is_known_default() {
#if defined(__x86_64__)
  return (_mm_getcsr() & ~unsigned{_MM_EXCEPT_MASK}) == _MM_MASK_MASK;
#elif defined(__aarch64__)
  std::uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return control == 0;
#else
  return false;
#endif
}

/// Calls `reduce` in the default mode, and then restores the caller's. Being out of line keeps the compiler
/// from moving arithmetic across the change of mode.
void reduce_in_default_mode(Reducer reduce, const Operands& operands, int divisor);

template <Reducer Body>
void in_default_mode(const Operands& operands, int divisor) {
  if (float_mode_is_known_default()) [[likely]]
    return Body(operands, divisor);
  reduce_in_default_mode(Body, operands, divisor);
}

}  // namespace peerloom::backend::cpu
