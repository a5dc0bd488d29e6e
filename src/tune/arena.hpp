#pragma once

#include <cstddef>
#include <memory>

#include "tune/workload.hpp"

namespace peerloom::ops {
class Engine;
}

namespace peerloom::tune {

/// Plain or symmetric memory on a rank's device, with a copy that the host can work on.
/// On the CPU the two are the same memory.
class Arena {
 public:
  /// Collective. Throws `OutOfMemory` if the ranks on a device would need more than it has free.
  Arena(ops::Engine& engine, Buffers kind, std::size_t bytes);

  std::byte* on_device() const { return on_device_.get(); }
  std::byte* on_host() const { return on_host_.get(); }

  /// Each copies the first `bytes` bytes, and returns when they are there.
  void upload(std::size_t bytes) const;
  void download(std::size_t bytes) const;

 private:
  ops::Engine& engine_;
  std::shared_ptr<std::byte> on_device_;
  std::shared_ptr<std::byte> on_host_;
};

}  // namespace peerloom::tune
