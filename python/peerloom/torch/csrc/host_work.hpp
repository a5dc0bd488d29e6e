#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "job.hpp"
#include "membership.hpp"

namespace peerloom::adapter {

class HostWork;

/// What carries out work on the host.
class Driver : public Closable {
 public:
  /// Lends the calling thread until the work is done, or the deadline has come.
  virtual void help(HostWork& work, Clock::time_point deadline) = 0;
  virtual void abort(std::string_view reason) = 0;
};

/// A call on CPU tensors.
class HostWork final : public c10d::Work {
 public:
  HostWork(int rank, c10d::OpType type, const char* title, Tensors outputs, std::weak_ptr<Driver> driver);

  /// Ends the waits. `run_callbacks` follows, with no lock held, since a callback may make another call.
  void settle(std::exception_ptr error) { finish(std::move(error)); }
  void run_callbacks();
  /// Whether this thread is in `run_callbacks`, and so cannot leave a call to the thread that runs them.
  static bool in_callback();

  void set_source(int rank) { source_ = rank; }
  void note_awaited();
  /// Since when somebody has been waiting for it, if anybody has.
  std::optional<Clock::time_point> awaited_since() const;

  bool wait(std::chrono::milliseconds timeout) override;
  void abort() override;
  int sourceRank() const override { return source_; }
  Tensors result() override { return outputs_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

 private:
  void complete(c10::ivalue::Future& future) const;

  Tensors outputs_;
  std::weak_ptr<Driver> driver_;
  std::atomic<int> source_ = -1;
  std::atomic<Clock::time_point> awaited_since_{};
  std::mutex future_mutex_;
  /// Made only on demand.
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  bool callbacks_ran_ = false;
};

/// One that will hold a list of tensors on these devices.
c10::intrusive_ptr<c10::ivalue::Future> make_future(std::vector<c10::Device> devices = {});

}  // namespace peerloom::adapter
