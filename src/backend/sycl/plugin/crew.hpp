#pragma once

#include <sycl/queue.hpp>

#include <memory>

#include "backend/sycl/plugin/launch.hpp"
#include "backend/sycl/plugin/site.hpp"

namespace peerloom::backend::sycl {

/// Runs kernels on the CPU device, each on a thread that it has to itself.
///
/// The CPU's runtime runs all queues on one pool, of a thread for each core. A kernel that waits for a peer
/// would keep its thread, and the peer's kernel might never get one. So kernels stay out of that pool: with
/// `cl_intel_exec_by_local_thread` they run on the caller's thread, or on one that is started for their
/// queue.
class Crew {
 public:
  static bool serves(const ::sycl::device& device);

  /// Must last as long as the process.
  explicit Crew(const Site& site);
  ~Crew();

  /// On the calling thread, now.
  void run(const Launch& launch);
  /// After what `queue` holds, and before what it is given later. Returns the event of its end.
  ::sycl::event enqueue(const Launch& launch, ::sycl::queue& queue);
  /// Throws, once, why an enqueued kernel could not be started.
  void rethrow();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace peerloom::backend::sycl
