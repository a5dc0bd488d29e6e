#include "kernel/device_set.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/names.hpp"
#include "peerloom/error.hpp"

namespace peerloom::kernel {

void DeviceSet::add(int index) {
  if (index < 0 || index >= most)
    throw InvalidArgument(fmt::format("bundles serve devices 0 to {}, and not device {}", most - 1, index));
  bits_[static_cast<std::size_t>(index)] = true;
}

std::vector<int> DeviceSet::indices() const {
  std::vector<int> held;
  for (int index = 0; index < most; ++index) {
    if (holds(index)) held.push_back(index);
  }
  return held;
}

std::string DeviceSet::describe(Backend backend) const {
  return fmt::format("{} devices {{{}}}", name_of(backend), fmt::join(indices(), ", "));
}

}  // namespace peerloom::kernel
