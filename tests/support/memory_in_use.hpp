#pragma once

#include <malloc.h>

#include <cstdint>

#include "backend/device.hpp"
#include "support/process_state.hpp"

namespace peerloom::test {

/// Bytes of the backend's memory that are taken, counted from no particular zero: compare two readings.
inline std::int64_t memory_in_use(Backend backend) {
  // What is free on the host changes with every other program that runs there.
  if (!backend::is_gpu(backend::open(backend, 0))) {
    ::malloc_trim(0);
    return static_cast<std::int64_t>(resident_bytes());
  }
  return -static_cast<std::int64_t>(backend::open(backend, 0).free_bytes());
}

}  // namespace peerloom::test
