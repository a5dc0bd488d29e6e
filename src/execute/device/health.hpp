#pragma once

#include <memory>

#include "backend/device.hpp"
#include "group/member.hpp"
#include "peerloom/device/detail/layout.hpp"

namespace peerloom::execute {

/// The host's end of a rank's mailbox: it carries failures from kernels to the group, and back.
class DeviceHealth {
 public:
  DeviceHealth(group::Member& member, backend::Accelerator& accelerator);

  detail::Mailbox* mailbox() const { return mailbox_.get(); }
  /// As `Executor::poll` and `tend`.
  void poll();
  void tend();

 private:
  void show_stall();

  group::Member& member_;
  std::shared_ptr<detail::Mailbox> mailbox_;
  /// When a kernel last said that it is waiting.
  std::chrono::steady_clock::time_point stalled_at_{};
};

}  // namespace peerloom::execute
