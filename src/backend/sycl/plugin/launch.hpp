#pragma once

#include <sycl/kernel.hpp>

#include <span>

#include "backend/sycl/spirv.hpp"
#include "peerloom/grid.hpp"

namespace peerloom::backend::sycl {

/// What a `backend::Kernel` points at. It lasts as long as the process.
struct LoadedKernel {
  ::sycl::kernel kernel;
  EntryPoint point;
  std::size_t most_threads = 0;
};

struct Launch {
  const LoadedKernel& kernel;
  Grid grid;
  /// One for each parameter but the dynamic shared memory.
  std::span<const void* const> arguments;
};

}  // namespace peerloom::backend::sycl
