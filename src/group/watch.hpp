#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "group/kin.hpp"

namespace peerloom::group {

class Member;

/// A rank's thread that shows its peers that it lives, and fails the group when one of them dies.
///
/// Life is a robust mutex on the board. Unlike a socket it is not inherited by a forked child, and unlike a
/// process id it means the same in every container.
class Watch {
 public:
  /// Returns once the rank is present on the board.
  explicit Watch(Member& member);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  /// Marks the rank as having left.
  ~Watch();

  /// Replaces the chore that runs on each round. The old one is not running when this returns.
  void assign(std::function<void()> chore);

 private:
  void run();
  void look_for_deaths();
  void do_chore();
  void report();

  Member& member_;
  Kin kin_{member_};
  std::atomic<bool> stopping_ = false;
  bool reported_ = false;
  std::mutex chore_mutex_;
  std::function<void()> chore_;
  std::thread thread_;
};

}  // namespace peerloom::group
