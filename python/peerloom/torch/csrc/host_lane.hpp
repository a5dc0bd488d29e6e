#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "host_work.hpp"

namespace peerloom::adapter {

/// Runs a process group's collective calls on CPU tensors, in order. A thread that waits for a call runs it
/// itself, so only calls that nobody is waiting for cost a wake-up.
class HostLane final : public Driver, public std::enable_shared_from_this<HostLane> {
 public:
  explicit HostLane(Group group)
      : group_(std::move(group)), rank_(group_.rank()), timeout_(group_.timeout()) {}

  /// A `timeout` that is not positive stands for the group's.
  c10::intrusive_ptr<HostWork> submit(Job job, bool asynchronous, std::chrono::milliseconds timeout);
  void set_timeout(std::chrono::milliseconds timeout);
  bool has_failed();

  void help(HostWork& work, Clock::time_point deadline) override;
  void abort(std::string_view reason) override;
  void close() noexcept override;

 private:
  struct Entry {
    Job job;
    c10::intrusive_ptr<HostWork> work;
    std::chrono::milliseconds timeout;
  };

  bool can_run() const { return !running_ && !queue_.empty(); }
  void run_next(std::unique_lock<std::mutex>& lock);
  void serve();

  Group group_;
  int rank_;
  std::mutex mutex_;
  std::condition_variable for_worker_;
  std::condition_variable for_helpers_;
  std::deque<Entry> queue_;
  std::chrono::duration<double> timeout_;
  bool running_ = false;
  bool closed_ = false;
  std::thread worker_;
};

}  // namespace peerloom::adapter
