#pragma once

#include "backend/device.hpp"

namespace peerloom::backend::cuda {

/// At least 1. Throws `Unavailable` with the reason.
int device_count();

/// The GPU's primary context, which the CUDA runtime uses too.
Device& open(int index);

}  // namespace peerloom::backend::cuda
