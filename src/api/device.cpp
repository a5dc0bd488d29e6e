#include "peerloom/device.hpp"

#include <fmt/core.h>

#include "backend/device.hpp"
#include "group/provider.hpp"
#include "ops/arguments.hpp"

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

bool Device::is_gpu() const { return backend::is_gpu(backend::open(backend_, index_)); }

Stream Device::default_stream() const { return backend::open(backend_, index_).default_stream(); }

std::string Device::target() const {
  const backend::Accelerator* accelerator = backend::open(backend_, index_).accelerator();
  return accelerator != nullptr ? accelerator->target() : "";
}

std::vector<Device> Device::partition(int compute_units) const {
  if (compute_units < 1)
    ops::refuse("partition", fmt::format("a sub-device has at least 1 compute unit, not {}", compute_units));
  std::vector<Device> parts;
  for (const backend::Device* part : backend::open(backend_, index_).partition(compute_units))
    parts.emplace_back(backend_, part->index());
  return parts;
}

void Device::copy(View to, ConstView from, std::optional<Stream> stream) const {
  ops::check_copy(to, from);
  backend::Device& device = backend::open(backend_, index_);
  device.copy(to.data, from.data, to.bytes(), stream.value_or(Stream{}));
  if (!stream) device.synchronize(Stream{});
}

Buffer Device::allocate(std::size_t bytes) const {
  const auto memory = group::make_native_provider(backend::open(backend_, index_))->allocate(bytes);
  return {std::shared_ptr<void>(memory, memory->bytes().data()), bytes};
}

}  // namespace peerloom
