#pragma once

#include <sycl/queue.hpp>

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "backend/device.hpp"

namespace peerloom::backend::sycl {

/// Where a queue runs kernels. Each site has its own copy of them.
struct Site {
  ::sycl::device device;
  ::sycl::context context;
};

/// The queues of one device: those that the library lends out, and the checks on a user's.
///
/// The CPU runs all queues of a device on one pool of threads, a thread for each core, and a kernel that
/// waits for a peer keeps its thread. So a lent queue is on an *annex*, a sub-device of its own, which brings
/// a thread of its own. Only a queue that is alone, with no peer in the process, is on the device itself:
/// there the thread that waits for a kernel runs it, which is faster.
class Queues {
 public:
  struct Checked {
    ::sycl::queue& queue;
    const Site& site;
  };

  explicit Queues(Site home);

  const Site& home() const { return home_; }
  /// Whether kernels on any number of lent queues run at once.
  bool has_annexes() const { return has_annexes_; }

  std::unique_ptr<Queue> lend(bool for_threads);
  bool is_lent(Stream stream);
  /// Throws `InvalidArgument` for a queue that is out of order, or of another device or context.
  Checked check(Stream stream);
  /// Waits for all that the queue holds.
  void finish(Stream stream);

  /// The queue that a null stream stands for.
  ::sycl::queue& default_queue();
  /// Waits on the host, since the queue may hold host tasks, whose events OpenCL knows nothing of.
  void finish_default();

  std::unique_ptr<Event> create_event();
  /// Tells the next `Event::record` of this thread what it has just enqueued, which spares it a barrier.
  static void note(const ::sycl::queue& queue, ::sycl::event enqueued);

 private:
  class Loan;
  /// The queue that is lent at a site, if any.
  using Borrower = std::atomic<const ::sycl::queue*>;
  struct Annex {
    explicit Annex(const ::sycl::device& core) : site{core, ::sycl::context(core)} {}
    Site site;
    Borrower lent = nullptr;
  };

  Annex& free_annex();

  Site home_;
  bool has_annexes_;
  ::sycl::queue default_;
  std::atomic<bool> default_used_ = false;

  std::mutex mutex_;
  Borrower lent_at_home_ = nullptr;
  std::deque<Annex> annexes_;
  std::vector<::sycl::device> spare_cores_;
};

}  // namespace peerloom::backend::sycl
