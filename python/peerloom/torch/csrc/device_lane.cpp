#include "device_lane.hpp"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <thread>

#include "host_work.hpp"

namespace peerloom::adapter {
namespace {

c10::Stream current_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

class DeviceWork final : public c10d::Work {
 public:
  DeviceWork(int rank, const Job& job, c10::Stream stream, std::shared_ptr<DeviceLane> lane)
      : Work(rank, job.type, job.title),
        outputs_(job.outputs),
        stream_(stream),
        lane_(std::move(lane)),
        done_(stream.device_type()) {}

  /// A call on the caller's own stream needs no event, and with none it counts as done.
  void enqueued(bool asynchronous) {
    if (asynchronous) done_.record(stream_);
    finish();
  }

  bool isCompleted() override { return done_.query(); }
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override { return lane_->failure(); }
  Tensors result() override { return outputs_; }
  void abort() override { lane_->abort("it called Work.abort"); }
  void blockCurrentStream() override { synchronize(); }

  void synchronize() override {
    done_.block(current_stream(stream_.device()));
    Work::synchronize();
  }

  /// With a timeout it waits on the host too.
  bool wait(std::chrono::milliseconds timeout) override {
    for (const Clock::time_point start = Clock::now(); timeout > kNoTimeout && !done_.query();) {
      if (Clock::now() - start > timeout)
        lane_->abort(c10::str("its wait for ", c10d::opTypeToString(opType_), " timed out after ",
                              timeout.count(), " ms"));
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    synchronize();
    if (const std::exception_ptr error = exception()) std::rethrow_exception(error);
    return true;
  }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    std::call_once(future_made_, [&] {
      // The future records an event of its own, on the current stream.
      const c10::StreamGuard guard(stream_);
      future_ = make_future({stream_.device()});
      const std::exception_ptr error = exception();
      error ? future_->setError(error) : future_->markCompleted(c10::IValue(outputs_));
    });
    return future_;
  }

 private:
  Tensors outputs_;
  c10::Stream stream_;
  std::shared_ptr<DeviceLane> lane_;
  c10::Event done_;
  std::once_flag future_made_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

/// Makes `stream` wait for the current one, and keeps the allocator from reusing the tensors' memory under
/// it.
void hand_over(const Job& job, c10::Stream stream) {
  c10::Event ready(stream.device_type());
  ready.record(current_stream(stream.device()));
  ready.block(stream);
  const c10::impl::VirtualGuardImpl device(stream.device_type());
  for (const Tensors* list : {&job.inputs, &job.outputs}) {
    for (const at::Tensor& tensor : *list) {
      for (const at::Tensor& part :
           tensor.is_sparse() ? Tensors{tensor._indices(), tensor._values()} : Tensors{tensor})
        device.recordDataPtrOnStream(part.storage().data_ptr(), stream);
    }
  }
}

}  // namespace

DeviceLane::DeviceLane(Group group, c10::Device device)
    : group_(std::move(group)),
      rank_(group_.rank()),
      stream_(c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, true)) {}

c10::intrusive_ptr<c10d::Work> DeviceLane::submit(const Job& job, bool asynchronous) {
  const c10::Stream stream = asynchronous ? stream_ : current_stream(device());
  auto work = c10::make_intrusive<DeviceWork>(rank_, job, stream, shared_from_this());
  const std::scoped_lock lock(turn_);
  TORCH_CHECK_WITH(DistBackendError, !closed_, "peerloom: the process group has been destroyed");
  if (asynchronous) hand_over(job, stream);
  const c10::StreamGuard guard(stream);
  translating([&] { job.run({group_, stream_for(stream)}); });
  work->enqueued(asynchronous);
  return work;
}

void DeviceLane::synchronize() {
  const std::scoped_lock lock(turn_);
  if (!closed_) translating([&] { group_.synchronize(); });
}

void DeviceLane::set_timeout(std::chrono::milliseconds timeout) {
  const std::shared_lock lock(closing_);
  if (!closed_) group_.set_timeout(timeout);
}

std::exception_ptr DeviceLane::failure() {
  const std::shared_lock lock(closing_);
  try {
    if (!closed_) group_.status().check();
  } catch (const Error&) {
    return translated_exception();
  }
  return nullptr;
}

void DeviceLane::abort(std::string_view reason) {
  const std::shared_lock lock(closing_);
  if (!closed_) group_.abort(reason);
}

void DeviceLane::close() noexcept {
  const std::scoped_lock lock(turn_);
  if (closed_) return;
  try {
    // While it can still be aborted.
    group_.synchronize();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the watchdog has written it out
  }
  const std::unique_lock alone(closing_);
  closed_ = true;
  close_quietly(group_);
}

}  // namespace peerloom::adapter
