#pragma once

#include <c10/core/DeviceType.h>

#include <optional>
#include <string>

namespace peerloom::adapter {

struct SymmetricMemorySetup {
  /// What `set_backend("PEERLOOM")` switches. CPU tensors have no other backend, so they always get this one.
  std::optional<c10::DeviceType> accelerator;
  /// Whether to switch it now.
  bool chosen = false;
  /// Whether the heap is a SHMEM library's, which allocates only for all ranks together.
  bool allocates_together = false;
  /// The path of signal_pads.cu.
  std::string kernels;
};

void register_symmetric_memory(const SymmetricMemorySetup& setup);

}  // namespace peerloom::adapter
