#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "backend/device.hpp"
#include "group/call.hpp"
#include "group/failure.hpp"

namespace peerloom::group {

/// Words that different ranks write are this far apart: CPUs fetch cache lines in pairs.
inline constexpr std::size_t line_pair = 128;

/// A word that threads of any process can sleep on.
class Bell {
 public:
  /// Read this before checking the condition, and pass it to `sleep`, so that no ring is missed.
  std::uint32_t rings() const { return rings_.load(std::memory_order_acquire); }
  void sleep(std::uint32_t rings_seen, std::chrono::nanoseconds at_most);
  void ring();

 private:
  std::atomic<std::uint32_t> rings_;
};

/// A rank's latest calls, which peers read only when they have waited for a while.
class CallLog {
 public:
  static constexpr std::uint64_t depth = 256;

  /// Calls are numbered from 1.
  std::uint64_t latest() const { return latest_.load(std::memory_order_acquire); }

  void append(std::uint64_t number, const Call& call) {
    const Call::Words words = call.words();
    // These releases pair with the acquires in `find`: who sees a new entry also sees the old one expire.
    entries_[number % depth][0].store(words[0], std::memory_order_release);
    entries_[number % depth][1].store(words[1], std::memory_order_release);
    latest_.store(number, std::memory_order_release);
  }

  /// Nothing if the call is yet to come, or has been overwritten.
  std::optional<Call> find(std::uint64_t number) const;

 private:
  std::atomic<std::uint64_t> latest_;
  std::array<std::array<std::atomic<std::uint64_t>, 2>, depth> entries_;
};

/// What a rank brings to a meeting on the host.
struct Contribution {
  static constexpr std::size_t capacity = 1536;

  /// Stored last, with release order.
  alignas(line_pair) std::atomic<std::uint64_t> number;
  Call call;
  std::array<std::byte, capacity> payload;
};

/// What a rank has been waiting in for some time, if anything.
struct Stall {
  Call call{};
  /// The set of those that it waits for, as far as it knows.
  std::uint64_t ranks = 0;

  explicit operator bool() const { return call.kind != Call::Kind::none; }
  bool operator==(const Stall&) const = default;
};

/// It is read only for messages, and when it has stood still. So its words need not change together.
class StallNote {
 public:
  void set(const Stall& stall);
  Stall get() const;

 private:
  std::array<std::atomic<std::uint64_t>, 3> words_;
};

enum class Presence : std::uint32_t { awaited, present, left, dead };

/// How many messages a rank has asked to send to each peer, and to receive from it.
struct Ledger {
  std::array<std::atomic<std::uint64_t>, max_ranks> sent;
  std::array<std::atomic<std::uint64_t>, max_ranks> received;
  /// The rank is closing, so the numbers are final.
  std::atomic<bool> closed;
};

/// What a rank shows its peers.
struct Seat {
  /// Held by the rank's watch thread. It is robust, so the kernel marks it when the process dies.
  alignas(line_pair) pthread_mutex_t alive;
  std::atomic<Presence> presence;
  std::uint64_t process;
  /// The rank has captured a call. Replays pass the log by, so from then on it may be out of step with
  /// peers'.
  std::atomic<bool> replays;
  Bell watch_bell;
  /// The watch's rounds, by which a peer can tell that the rank is not stopped.
  std::atomic<std::uint32_t> rounds;
  StallNote host_stall;
  StallNote device_stall;
  /// In another group: see `Kin`.
  StallNote other_stall;

  alignas(line_pair) std::atomic<std::uint32_t> sleepers;
  Bell bell;

  alignas(line_pair) CallLog log;
  /// Meetings alternate between the two, as no rank can be two meetings ahead of another.
  std::array<Contribution, 2> contributions;
  /// One for each step of a `Reunion`.
  std::array<Contribution, 4> reunion;
  Failure failure;
  alignas(line_pair) Ledger ledger;
};

/// The host memory that a group's ranks on one host share, whatever their backend. It starts as zeros.
class Board {
 public:
  static constexpr std::size_t max_windows = 4096;

  struct Header {
    /// 0, or one more than the rank in whose seat the group's failure stands.
    alignas(line_pair) std::atomic<std::uint32_t> failed;
    /// For each window, its id and how many ranks still hold it.
    alignas(line_pair) std::array<std::atomic<std::uint64_t>, max_windows> holders;
  };

  /// Makes a new board.
  explicit Board(int ranks);
  /// Maps the board that another rank made.
  Board(int ranks, const Descriptor& descriptor);

  Descriptor share() const { return memory_->share(); }
  int ranks() const { return ranks_; }
  Header& header() const { return *header_; }
  Seat& seat(int rank) const {
    // Pairs with the store in `mirror`, by which time the watch is running.
    return *std::atomic_ref(seats_[static_cast<std::size_t>(rank)]).load(std::memory_order_acquire);
  }
  /// Replaces the seat of a rank on another host by a copy that only this rank sees, and its links keep.
  void mirror(int rank);
  bool is_mirror(int rank) const { return &seat(rank) != reinterpret_cast<Seat*>(header_ + 1) + rank; }

  bool failed() const { return header_->failed.load(std::memory_order_acquire) != 0; }
  /// Valid once `failed`.
  const Failure& failure() const { return seat(static_cast<int>(header_->failed.load()) - 1).failure; }
  /// Fails the group unless it has failed, and wakes everyone. One thread of `rank` may call it at a time.
  void post_failure(int rank, const Failure& failure) const;

 private:
  Board(int ranks, std::shared_ptr<backend::Memory> memory);

  int ranks_;
  std::shared_ptr<backend::Memory> memory_;
  Header* header_;
  mutable std::array<Seat*, max_ranks> seats_{};
  std::vector<std::unique_ptr<Seat>> mirrors_;
};

}  // namespace peerloom::group
