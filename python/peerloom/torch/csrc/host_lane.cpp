#include "host_lane.hpp"

namespace peerloom::adapter {

c10::intrusive_ptr<HostWork> HostLane::submit(Job job, bool asynchronous, std::chrono::milliseconds timeout) {
  auto work = c10::make_intrusive<HostWork>(rank_, job.type, job.title, job.outputs, weak_from_this());
  std::unique_lock lock(mutex_);
  TORCH_CHECK_WITH(DistBackendError, !closed_, "peerloom: the process group has been destroyed");
  queue_.push_back({std::move(job), work, timeout});
  if (asynchronous && !HostWork::in_callback()) {
    if (!worker_.joinable()) worker_ = std::thread([self = shared_from_this()] { self->serve(); });
    for_worker_.notify_one();
    return work;
  }
  lock.unlock();
  help(*work, Clock::time_point::max());
  // Not every caller waits for a call that is not asynchronous.
  if (const std::exception_ptr error = work->exception(); error && !asynchronous)
    std::rethrow_exception(error);
  return work;
}

void HostLane::run_next(std::unique_lock<std::mutex>& lock) {
  {
    const Entry entry = std::move(queue_.front());
    queue_.pop_front();
    running_ = true;
    const bool own_timeout = entry.timeout.count() > 0;
    if (own_timeout) group_.set_timeout(entry.timeout);
    lock.unlock();
    std::exception_ptr error;
    try {
      entry.job.run({group_, std::nullopt});
    } catch (...) {
      error = translated_exception();
    }
    entry.work->settle(error);

    lock.lock();
    if (own_timeout) group_.set_timeout(timeout_);
    running_ = false;
    if (!queue_.empty()) for_worker_.notify_one();
    for_helpers_.notify_all();
    // Callbacks may need the GIL, and so may dropping a tensor.
    lock.unlock();
    entry.work->run_callbacks();
  }
  lock.lock();
}

void HostLane::serve() {
  for (std::unique_lock lock(mutex_);; run_next(lock)) {
    for_worker_.wait(lock, [&] { return can_run() || closed_; });
    if (!can_run()) return;
  }
}

void HostLane::help(HostWork& work, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (deadline != Clock::time_point::max()) {
    for_helpers_.wait_until(lock, deadline, [&] { return work.isCompleted(); });
    return;
  }
  while (!work.isCompleted()) can_run() ? run_next(lock) : for_helpers_.wait(lock);
}

void HostLane::set_timeout(std::chrono::milliseconds timeout) {
  const std::scoped_lock lock(mutex_);
  if (!closed_) group_.set_timeout(timeout);
  timeout_ = timeout;
}

bool HostLane::has_failed() {
  const std::scoped_lock lock(mutex_);
  return !closed_ && !group_.status().ok();
}

void HostLane::abort(std::string_view reason) {
  const std::scoped_lock lock(mutex_);
  if (closed_ && !running_) return;
  group_.abort(reason);
  std::ignore = group_.status();  // So that `close` does not report it.
}

void HostLane::close() noexcept {
  std::unique_lock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  while (running_ || !queue_.empty()) can_run() ? run_next(lock) : for_helpers_.wait(lock);
  Group closing = std::move(group_);
  for_worker_.notify_one();
  lock.unlock();
  // A callback may drop the last reference to the process group.
  if (worker_.joinable()) worker_.get_id() == std::this_thread::get_id() ? worker_.detach() : worker_.join();
  close_quietly(closing);
}

}  // namespace peerloom::adapter
