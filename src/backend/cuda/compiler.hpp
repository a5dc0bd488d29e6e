#pragma once

#include <string_view>

#include "backend/compiler.hpp"

namespace peerloom::backend::cuda {

/// NVRTC. A target is "sm_90" and the like for machine code, or "compute_90" for PTX.
Compiler& compiler();

/// Whether code for `target` runs on a GPU whose own is `gpu`.
bool serves(std::string_view target, std::string_view gpu);

}  // namespace peerloom::backend::cuda
