#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "abi.hpp"
#include "peerloom/group.hpp"

namespace peerloom::nccl {

/// What `ncclRedOpCreatePreMulSum` makes.
struct ScaledSum {
  Factor factor;
  DataType type;
};

/// What `ncclCommWindowRegister` makes.
struct Registration {
  void* data = nullptr;
  /// Empty if the memory stays plain.
  Window window{};
};

/// One rank's end of a communicator. Its object outlasts it, so that a late call is an error and not a crash.
class Communicator {
 public:
  /// Keeps a communicator open for the length of a call, against `ncclCommAbort` on another thread.
  class Use {
   public:
    /// Throws an `InvalidArgument` unless it is open.
    explicit Use(Comm comm);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() { comm_->users_.fetch_sub(1, std::memory_order_release); }

    Communicator* operator->() const { return comm_; }

   private:
    Comm comm_;
  };

  /// It joins on a thread of its own, and so returns at once.
  static Comm start(const Id& id, int rank, int size, const Device& device, const Options& options);
  static Comm adopt(Group group);
  /// Waits for its enqueued calls, or with `abort` ends them, and leaves the group.
  static void end(Comm comm, bool abort);

  int rank() const { return rank_; }
  int size() const { return size_; }
  const Device& device() const { return *device_; }
  bool has_streams() const { return device_->backend() != Backend::cpu; }

  /// Waits until it has joined, and throws if it could not.
  Group& group() { return joined_.load(std::memory_order_acquire) ? *group_ : await_group(); }
  /// False while it is joining. Throws if it has failed.
  bool poll();

  std::vector<std::optional<ScaledSum>> scaled_sums;
  std::list<Registration> windows;
  /// Survivors have gone on without it, so its failure is no news.
  bool shrunk = false;

 private:
  static Comm make(int rank, int size, const Device& device);
  static void end_all();
  Group& await_group();
  void leave(bool abort);

  std::atomic<bool> open_ = false;
  std::atomic<int> users_ = 0;
  std::atomic<bool> joined_ = false;
  int rank_ = 0;
  int size_ = 0;
  std::optional<Device> device_;
  /// It guards the next two, and the making of the group.
  std::mutex joining_;
  std::future<Group> pending_;
  std::exception_ptr failure_;
  std::optional<Group> group_;
};

}  // namespace peerloom::nccl
