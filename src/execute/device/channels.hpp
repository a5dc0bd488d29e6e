#pragma once

#include <span>
#include <vector>

#include "execute/device/station.hpp"
#include "execute/executor.hpp"

namespace peerloom::execute {

/// Messages between pairs of ranks, on a device.
class DeviceChannels {
 public:
  /// Collective. The kernel is loaded now, since a pair cannot meet the other ranks for it later.
  DeviceChannels(Station& station, group::SymmetricHeap& heap);

  /// As `Executor::exchange`.
  void exchange(std::span<const Message> messages, std::optional<Stream> stream);

 private:
  /// Fills `list_`, and returns the number of channels.
  detail::u32 link(std::span<const Message> messages);

  Station& station_;
  std::shared_ptr<const group::Region> region_;
  backend::Kernel kernel_;
  std::vector<detail::Message> list_;
  detail::Exchange parameter_{};
};

}  // namespace peerloom::execute
