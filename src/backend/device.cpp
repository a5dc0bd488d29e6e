#include "backend/device.hpp"

#include <fmt/format.h>

#include "backend/cpu/device.hpp"
#include "backend/cuda/device.hpp"
#include "backend/sycl/platform.hpp"
#include "base/names.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend {

std::vector<Device*> Device::partition(int /*compute_units*/) {
  throw Unavailable(fmt::format("a {} device has no sub-devices", name_of(backend())));
}

bool is_gpu(Device& device) {
  return device.accelerator() != nullptr && device.accelerator()->concurrency().threads;
}

int device_count(Backend backend) {
  switch (backend) {
    case Backend::cpu: return 1;
    case Backend::cuda: return cuda::device_count();
    case Backend::sycl: return sycl::platform().device_count();
  }
  throw InvalidArgument(fmt::format("there is no backend number {}", static_cast<int>(backend)));
}

Device& open(Backend backend, int index) {
  const int count = device_count(backend);
  if (backend == Backend::sycl) {
    // Sub-devices are numbered beyond the count.
    if (Device* device = sycl::platform().find(index)) return *device;
  }
  if (index < 0 || index >= count) {
    throw Unavailable(
        fmt::format("there is no {} device {}: this host has {}", name_of(backend), index, count));
  }
  return backend == Backend::cuda ? cuda::open(index) : cpu::host();
}

}  // namespace peerloom::backend
