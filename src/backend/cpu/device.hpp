#pragma once

#include "backend/device.hpp"

namespace peerloom::backend::cpu {

/// The host as a device. Its memory is `memfd`, so it needs no /dev/shm and leaves no file.
Device& host();

}  // namespace peerloom::backend::cpu
