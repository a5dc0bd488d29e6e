#pragma once

#include <sycl/queue.hpp>

#include <atomic>
#include <memory>
#include <optional>

#include "backend/device.hpp"
#include "backend/sycl/plugin/crew.hpp"

namespace peerloom::backend::sycl {

/// The queues of one device, the library's and the user's, and what is put on them.
class Queues {
 public:
  explicit Queues(Site site);

  const Site& site() const { return site_; }
  /// Whether kernels on any number of queues run at once.
  bool run_side_by_side() const { return crew_.has_value(); }

  std::unique_ptr<Queue> create();
  /// As `Accelerator::in_caller`.
  Stream in_caller(Stream stream);
  /// Null for a stream from `in_caller`. Throws `InvalidArgument` for a queue that is out of order, or of
  /// another device or context.
  ::sycl::queue* check(Stream stream);

  void launch(const Launch& launch, Stream stream);
  void copy(void* to, const void* from, std::size_t bytes, Stream stream);
  /// Waits for all that the queue holds.
  void finish(Stream stream);
  /// Throws why a kernel that was enqueued could not start, if one could not.
  void rethrow();

  /// The queue that a null stream stands for.
  ::sycl::queue& default_queue();
  /// Waits on the host, since the queue may hold host tasks, whose events OpenCL knows nothing of.
  void finish_default();

  std::unique_ptr<Event> create_event();

 private:
  Site site_;
  std::size_t most_shared_bytes_;
  std::optional<Crew> crew_;
  ::sycl::queue default_;
  std::atomic<bool> default_used_ = false;
};

}  // namespace peerloom::backend::sycl
