#include "backend/cpu/reduce_mode.hpp"

#include <cfenv>

namespace peerloom::backend::cpu {

void reduce_in_default_mode(Reducer reduce, const Operands& operands, int divisor) {
#if defined(__x86_64__)
  // Far cheaper than <cfenv>, which also saves the x87 unit.
  const unsigned saved = _mm_getcsr();
  _mm_setcsr(_MM_MASK_MASK);
  reduce(operands, divisor);
  _mm_setcsr(saved);
#else
  std::fenv_t saved;
  std::fegetenv(&saved);
  std::fesetenv(FE_DFL_ENV);
  reduce(operands, divisor);
  std::fesetenv(&saved);
#endif
}

}  // namespace peerloom::backend::cpu
