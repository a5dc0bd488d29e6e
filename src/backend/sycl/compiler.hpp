#pragma once

#include "backend/compiler.hpp"

namespace peerloom::backend::sycl {

/// Any device that takes SPIR-V.
inline constexpr const char* portable_target = "spir64";
/// The CPU alone. It is SPIR-V too, but its waits give up their core.
inline constexpr const char* cpu_target = "spir64_x86_64";

/// DPC++'s icpx, run as a program. It needs neither the plug-in nor a device.
Compiler& compiler();

}  // namespace peerloom::backend::sycl
