#pragma once

#include <atomic>

#include "group/member.hpp"
#include "peerloom/error.hpp"

namespace peerloom::ops {

/// Catches a second thread that enters a group while the first is in a call. It is no lock, and costs as
/// little.
class Turn {
 public:
  /// Throws too if the group has failed.
  Turn(group::Member& member, std::atomic<bool>& busy) : busy_(busy) {
    member.check();
    if (busy_.load(std::memory_order_relaxed)) {
      throw InvalidArgument("another thread is in a call of this group: give each thread a group of its own");
    }
    busy_.store(true, std::memory_order_relaxed);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { busy_.store(false, std::memory_order_relaxed); }

 private:
  std::atomic<bool>& busy_;
};

}  // namespace peerloom::ops
