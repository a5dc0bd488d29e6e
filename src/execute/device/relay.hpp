#pragma once

#include <atomic>
#include <thread>

#include "group/transport/transport.hpp"
#include "peerloom/device/detail/layout.hpp"

namespace peerloom::execute {

/// The thread that runs the errands of a rank's kernels, so that one kernel does a whole call across hosts.
class Relay {
 public:
  /// `idle` says whether the device has finished all that was enqueued.
  Relay(group::Member& member, group::Transport& transport, detail::Errands& errands,
        std::function<bool()> idle);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  /// A kernel is about to be launched.
  void expect_work() {
    if (!expected_.exchange(true)) bell_.ring();
  }
  /// Whether it has run all the errands that have been handed over. A kernel may end before that, and the
  /// memory that they reach on other hosts must be held until then.
  bool has_caught_up() const;
  void catch_up();

 private:
  void run();
  bool carry_out(const detail::Errand& errand);
  void rest();

  group::Member& member_;
  group::Transport& transport_;
  detail::Errands& errands_;
  std::function<bool()> idle_;
  std::atomic<bool> expected_ = false;
  std::atomic<bool> stopping_ = false;
  group::Bell bell_{};
  std::chrono::steady_clock::time_point last_busy_;
  std::thread thread_;
};

}  // namespace peerloom::execute
