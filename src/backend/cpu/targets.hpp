// Highway's targets for the CPU backend. Include it before any of Highway's headers.
#pragma once

// Later releases have NEON with and without AES, side by side.
#define PEERLOOM_ANY_NEON (HWY_NEON | HWY_NEON << 1)

// Others would cost compile time and add no instruction that the backend's loops use.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | PEERLOOM_ANY_NEON | HWY_EMU128 | HWY_SCALAR))
#endif
