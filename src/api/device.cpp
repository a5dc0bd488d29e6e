#include "peerloom/device.hpp"

#include "backend/device.hpp"
#include "group/provider.hpp"

namespace peerloom {

Device::Device(Backend backend, int index) : backend_(backend), index_(index) {
  backend::open(backend, index);
}

int Device::count(Backend backend) {
  try {
    return backend::device_count(backend);
  } catch (const Unavailable&) {
    return 0;
  }
}

std::string Device::name() const { return backend::open(backend_, index_).name(); }

Buffer Device::allocate(std::size_t bytes) const {
  const auto memory = group::make_provider(Heap::native, backend::open(backend_, index_))->allocate(bytes);
  return {std::shared_ptr<void>(memory, memory->bytes().data()), bytes};
}

}  // namespace peerloom
