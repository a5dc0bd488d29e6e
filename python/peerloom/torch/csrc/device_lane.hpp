#pragma once

#include <c10/core/Stream.h>

#include <mutex>
#include <shared_mutex>

#include "job.hpp"
#include "membership.hpp"

namespace peerloom::adapter {

/// Enqueues a group's calls on a device. As with NCCL, an asynchronous call takes a stream of the lane's,
/// after what the current stream holds, and waiting for it makes the current stream wait.
class DeviceLane final : public Closable, public std::enable_shared_from_this<DeviceLane> {
 public:
  DeviceLane(Group group, c10::Device device);

  c10::Device device() const { return stream_.device(); }
  c10::intrusive_ptr<c10d::Work> submit(const Job& job, bool asynchronous);

  /// Waits on the host for all that has been submitted.
  void synchronize();
  void set_timeout(std::chrono::milliseconds timeout);
  /// Null while all is well.
  std::exception_ptr failure();
  void abort(std::string_view reason);
  void close() noexcept override;

 private:
  Group group_;
  int rank_;
  c10::Stream stream_;
  /// For the calls that one thread at a time may make.
  std::mutex turn_;
  /// For the others, against `close`.
  std::shared_mutex closing_;
  bool closed_ = false;
};

}  // namespace peerloom::adapter
