#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "peerloom/export.hpp"
#include "peerloom/types.hpp"

namespace peerloom {

/// Memory of one rank that can be made symmetric by `Group::rendezvous`. Until then it is plain memory.
/// Copies share it, and it is released with the last of them and of the windows onto it.
class Buffer {
 public:
  Buffer() = default;

  void* data() const noexcept { return memory_.get(); }
  std::size_t bytes() const noexcept { return bytes_; }

 private:
  friend class Device;
  Buffer(std::shared_ptr<void> memory, std::size_t bytes) : memory_(std::move(memory)), bytes_(bytes) {}

  std::shared_ptr<void> memory_;
  std::size_t bytes_ = 0;
};

/// One device of a backend. The CPU backend has one, the host.
class PEERLOOM_API Device {
 public:
  /// Throws `Unavailable`, with the reason, if there is no such device.
  explicit Device(Backend backend, int index = 0);

  /// How many devices the backend has: 0 if it is unavailable.
  static int count(Backend backend);

  Backend backend() const noexcept { return backend_; }
  int index() const noexcept { return index_; }
  std::string name() const;
  /// False for the host's own cores, under whichever backend. The host can use their memory directly.
  bool is_gpu() const;
  /// What an empty `Stream` stands for. On SYCL it points to a `sycl::queue`, whose context and device are
  /// those to make other queues with.
  Stream default_stream() const;
  /// What kernels are compiled for, such as "sm_90". Empty for the CPU backend, which runs none.
  std::string target() const;
  bool operator==(const Device&) const = default;

  /// Makes as many sub-devices of `compute_units` each as fit, numbered after the devices there are.
  /// Each call makes new ones. Throws `Unavailable` unless the backend is SYCL and the device can be split.
  std::vector<Device> partition(int compute_units) const;

  /// Allocates on this rank alone. The memory is aligned to 4 KiB and its contents are unspecified.
  Buffer allocate(std::size_t bytes) const;
  /// As `Group::copy`, for a program that has no group. Without a stream it returns when it is done.
  void copy(View to, ConstView from, std::optional<Stream> stream = {}) const;

 private:
  Backend backend_;
  int index_;
};

}  // namespace peerloom
