#include "host_work.hpp"

namespace peerloom::adapter {
namespace {

thread_local int callbacks_running = 0;

}  // namespace

c10::intrusive_ptr<c10::ivalue::Future> make_future(std::vector<c10::Device> devices) {
  return c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::move(devices));
}

HostWork::HostWork(int rank, c10d::OpType type, const char* title, Tensors outputs,
                   std::weak_ptr<Driver> driver)
    : Work(rank, type, title), outputs_(std::move(outputs)), driver_(std::move(driver)) {}

void HostWork::complete(c10::ivalue::Future& future) const {
  const std::exception_ptr error = exception();
  error ? future.setError(error) : future.markCompleted(c10::IValue(outputs_));
}

void HostWork::run_callbacks() {
  std::unique_lock lock(future_mutex_);
  callbacks_ran_ = true;
  if (!future_) return;
  lock.unlock();
  ++callbacks_running;
  complete(*future_);
  --callbacks_running;
}

bool HostWork::in_callback() { return callbacks_running != 0; }

c10::intrusive_ptr<c10::ivalue::Future> HostWork::getFuture() {
  note_awaited();
  const std::scoped_lock lock(future_mutex_);
  if (future_) return future_;
  future_ = make_future();
  if (callbacks_ran_) complete(*future_);
  return future_;
}

void HostWork::note_awaited() {
  Clock::time_point never;
  awaited_since_.compare_exchange_strong(never, Clock::now());
}

std::optional<Clock::time_point> HostWork::awaited_since() const {
  const Clock::time_point since = awaited_since_;
  return since == Clock::time_point() ? std::nullopt : std::optional(since);
}

bool HostWork::wait(std::chrono::milliseconds timeout) {
  if (const auto driver = isCompleted() ? nullptr : driver_.lock()) {
    note_awaited();
    driver->help(*this, timeout > kNoTimeout ? Clock::now() + timeout : Clock::time_point::max());
    if (!isCompleted()) {
      // The call still has the tensors, and cannot be taken back from the peers.
      driver->abort(c10::str("its wait for ", c10d::opTypeToString(opType_), " timed out after ",
                             timeout.count(), " ms"));
    }
  }
  return Work::wait(kNoTimeout);
}

void HostWork::abort() {
  if (const auto driver = isCompleted() ? nullptr : driver_.lock()) driver->abort("it called Work.abort");
}

}  // namespace peerloom::adapter
