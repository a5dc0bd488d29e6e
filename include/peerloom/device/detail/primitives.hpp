#pragma once

// The one layer that is written for each backend. All other device code is shared.

#ifdef SYCL_LANGUAGE_VERSION
#include "peerloom/device/detail/sycl.hpp"
#else
#include "peerloom/device/detail/cuda.hpp"
#endif
