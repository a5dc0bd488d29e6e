#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "group/board.hpp"
#include "group/hosts/connection.hpp"

namespace peerloom::group {

class Member;

/// A rank's connections to the ranks on other hosts, and the thread that keeps the mirrors of their seats.
///
/// They carry meetings, the group's failure and goodbyes, and no payload. A rank's log goes out only when it
/// has stood still for a while, which is when a peer may need it, so a busy group sends nothing.
class Links {
 public:
  explicit Links(Member& member);
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;
  ~Links();

  /// The peer is present from now on.
  void add(int peer, Connection connection);
  /// `kind` says whether it is to a meeting or to a reunion.
  void contribute(Frame::Kind kind, std::uint64_t number, const Call& call, const void* payload,
                  std::size_t bytes);
  /// Passes on the first failure that it is given.
  void report(const Failure& failure);
  /// Shows each peer this rank's seat as it is now, and fetches theirs. Returns the set of those that have
  /// not answered by `deadline`.
  std::uint64_t refresh(std::chrono::steady_clock::time_point deadline);
  /// The same, for a rank that has timed out. Of those that do so together, on whatever hosts, one speaks for
  /// all, so that all blame the same ranks. The others return when its failure has come, or is overdue.
  std::uint64_t claim_timeout(std::chrono::steady_clock::time_point deadline);
  /// Ends the thread, and tells the peers that this rank has left.
  void leave();

  /// While this is held, no mirror's log changes.
  std::unique_lock<std::mutex> hold() { return std::unique_lock(mutex_); }

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  void serve();
  /// These need the mutex.
  void broadcast(Frame::Kind kind, std::string_view body);
  void show(int peer, Frame::Kind kind);
  void show_if_still();
  void read(int peer);
  bool apply(int peer, const Frame& frame);
  Failure verdict() const;

  Member& member_;
  Descriptor alarm_;
  std::mutex mutex_;
  std::condition_variable answered_;
  /// By rank. Empty for a rank of this host, and for one that has gone.
  std::vector<Connection> connections_;
  /// By rank: the latest call that it has been shown.
  std::vector<std::uint64_t> shown_;
  /// Sets of ranks.
  std::uint64_t unread_ = 0;
  std::uint64_t unanswered_ = 0;

  /// This rank's latest call at the last tick, and the last one that stood still.
  std::uint64_t seen_ = 0;
  std::uint64_t still_ = 0;

  std::vector<int> dead_;
  std::vector<int> cut_off_;
  Clock::time_point verdict_at_ = Clock::time_point::max();
  /// This rank has said that it times out; another has said so first, or at once and from a lower rank.
  bool claimed_ = false;
  bool yields_ = false;
  bool reported_ = false;
  bool leaving_ = false;
  std::thread thread_;
};

}  // namespace peerloom::group
