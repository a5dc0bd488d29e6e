#pragma once

#include <functional>
#include <memory>

#include "backend/device.hpp"

namespace peerloom::backend::sycl::level_zero {

/// Memory of an Intel GPU that other processes can map. SYCL has no call for that, so this goes beneath it.
class Allocator : public Resource {
 public:
  /// As `Device`'s.
  virtual std::shared_ptr<Memory> allocate(std::size_t bytes) = 0;
  virtual std::shared_ptr<Memory> import(const Descriptor& descriptor, std::size_t bytes) = 0;
  virtual void admit(const Memory& memory) = 0;
};

/// Finds a function of Level Zero by name, or gives null.
using Lookup = std::function<void*(const char*)>;

// These two exist only where Level Zero's headers were found: see PEERLOOM_HAVE_LEVEL_ZERO.

/// Throws `Unavailable`.
Lookup load();
/// Takes a `ze_context_handle_t` and a `ze_device_handle_t`, which stay SYCL's.
std::unique_ptr<Allocator> make_allocator(const Lookup& lookup, void* context, void* device);

}  // namespace peerloom::backend::sycl::level_zero
