#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "group/transport/courier.hpp"

namespace peerloom::group {

/// One rank's way to the memory of ranks on other hosts. Any thread may use it.
///
/// A thread that waits for the network polls it, which is quickest. When none has for a moment, a thread of
/// the transport's own serves the peers, so that their puts and gets need no call of this rank's.
class Transport : public std::enable_shared_from_this<Transport> {
 public:
  /// Collective. The last reference leaves the network, and must go before the member does.
  /// `always_rma` uses RMA even where UCX only emulates it.
  static std::shared_ptr<Transport> open(Member& member, Space space, bool always_rma = false);

  Transport(Member& member, Space space, bool always_rma) : courier_(member, space, always_rma) {}

  /// Collective, as part of `call`. Puts the `Far` address of each remote rank's region in `addresses`.
  /// Dropping the result tells them that this rank is done with those.
  std::shared_ptr<void> share(Member& member, const Call& call, Exposures::Entry region,
                              std::vector<std::byte*>& addresses);
  /// Returns when the other hosts know of all that this rank has released.
  void settle_releases();
  /// Before any peer sends. By default the rank's memory is the host's.
  void set_landing(std::unique_ptr<Landing> landing);
  /// Peers may need this rank's own memory to finish a call that this rank has finished.
  void serve_after_leaving() { needed_after_leaving_.store(true); }

  /// As `Courier`'s.
  [[nodiscard]] bool put(const Delivery& delivery);
  [[nodiscard]] bool get(std::span<std::byte> to, const void* from);
  /// Serves the peers unless another thread is at it. Returns whether anything came.
  bool poll();

 private:
  /// Locks the courier for a thread other than the transport's own.
  std::unique_lock<std::mutex> borrow();
  void connect(Member& member);
  void release(const std::vector<Far>& regions);
  void pass_on_releases();
  void leave(std::chrono::nanoseconds timeout);
  void run();
  void wake() const;

  std::mutex mutex_;
  Courier courier_;
  std::atomic<bool> polled_ = false;
  std::atomic<bool> needed_after_leaving_ = false;
  /// Under the mutex: the thread ends then, or sooner if the rank has left and no peer remains.
  std::optional<std::chrono::steady_clock::time_point> end_;
  /// Regions that this rank is done with, under a lock of their own: a destructor must not wait for a peer.
  std::mutex released_mutex_;
  std::vector<Far> released_;
  Descriptor alarm_;
  std::thread thread_;
};

}  // namespace peerloom::group
