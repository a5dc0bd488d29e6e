#pragma once

#include <atomic>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <vector>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "group/board.hpp"
#include "peerloom/id.hpp"

namespace peerloom::group {

class Exchange;
class Hub;
class Links;
class Pose;
class Watch;

class Member;

struct Position {
  int rank = 0;
  int size = 1;
  /// What a launcher says. Otherwise it is the rank's place among those of its host.
  std::optional<int> local_rank{};
  /// The group that this one is split from, which is used only during start-up.
  Member* parent = nullptr;
  /// In a subgroup, or a group of survivors: each rank's number in the group that the job started as.
  std::vector<int> in_job{};
  /// How to hear from ranks that may be on other hosts, during start-up. Null if all are on this one.
  Exchange* exchange = nullptr;
  /// The rank's host, if it is settled. Ranks that differ in this do not share a hub, wherever they are.
  std::optional<int> host{};

  /// Throws `InvalidArgument` unless a group can have this size and rank.
  void check() const;
};

/// One rank's membership of a group: its calls, its meetings with peers on the host, and the group's health.
class Member {
 public:
  /// While this lives, the watch thread runs a chore several times a second, and at once on a failure.
  using Duty = std::shared_ptr<void>;

  /// Returns when all ranks have joined. `settings` must outlive the member.
  Member(const Id& id, const Position& position, const Settings& settings);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  /// Tells the peers that this rank has left, and does not wait for them.
  ~Member();

  int rank() const { return position_.rank; }
  int size() const { return position_.size; }
  const Settings& settings() const { return settings_; }
  /// It starts as that of the settings. Any thread may change it.
  std::chrono::nanoseconds timeout() const { return timeout_.load(std::memory_order_relaxed); }
  void set_timeout(std::chrono::nanoseconds timeout) { timeout_.store(timeout, std::memory_order_relaxed); }
  const Board& board() const { return board_; }
  int rank_in_job(int peer) const {
    return in_job_.at(static_cast<std::size_t>(peer)).load(std::memory_order_relaxed);
  }
  /// Collective, for a group that has no parent. It may yet be a part of a launcher's job, as PyTorch's are.
  void find_ranks_in_job();
  const Member* parent() const { return position_.parent; }
  bool forked() const { return birthplace_.forked(); }
  bool shares_process(int peer) const { return board_.seat(peer).process == seat_->process; }
  /// Whether the ranks of this host are threads of one process.
  bool one_process() const;
  /// It holds the job's secret.
  const Id& id() const { return id_; }

  // Hosts

  /// By rank, numbered from 0 in order of first appearance.
  const std::vector<int>& hosts() const { return hosts_; }
  bool spans_hosts() const { return remote_ != 0; }
  bool is_remote(int peer) const { return (remote_ >> peer & 1) != 0; }
  int local_rank() const;
  /// The same on all ranks, and unknown outside the group. 0 on one host.
  std::uint64_t cookie() const { return cookie_; }
  /// While this is held, the logs of remote ranks stay as they are.
  std::unique_lock<std::mutex> hold_mirrors() const;

  /// What a wait calls to take in what has come from other hosts. It says whether anything had.
  void set_poller(std::function<bool()> poller) { poller_ = std::move(poller); }
  bool poll_network() const { return poller_ && poller_(); }

  bool crowded() const { return crowded_; }
  void set_crowded(bool crowded) { crowded_ = crowded; }

  // Calls

  /// Enters a call in the log, and returns its number.
  std::uint64_t begin(const Call& call) {
    seat_->log.append(++calls_, call);
    return calls_;
  }
  std::uint64_t calls() const { return calls_; }
  std::uint64_t meetings() const { return meetings_; }
  void note_capture() { seat_->replays.store(true); }
  void skip_to_call(std::uint64_t number);
  /// Marks this rank's ledger as final. Of two ranks that do so at once, one then sees the other's.
  void close_ledger();

  /// Wakes `peer` if it sleeps. Call it after each store that the peer may be waiting for.
  void nudge(int peer) const {
    Seat& seat = board_.seat(peer);
    // With no fence this can miss a rank that is just falling asleep, whose first sleep is therefore short.
    if (seat.sleepers.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      seat.bell.ring();
    }
  }

  // Meetings: each is a call, and returns when all ranks have made it.

  void meet(const Call& call) { exchange(call, nullptr, 0, nullptr); }

  template <class T>
  std::vector<T> gather(const Call& call, const T& mine) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= Contribution::capacity);
    std::vector<T> all(static_cast<std::size_t>(size()));
    exchange(call, &mine, sizeof(T), all.data());
    return all;
  }

  /// Fails the group unless every rank has rank 0's value. `contrast(rank 0's, another rank, its own)` says
  /// how two differ.
  template <class T, class Contrast>
  void expect_alike(const Call& call, const T& mine, const Contrast& contrast) {
    const std::vector<T> all = gather(call, mine);
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
      if (all[rank] != all[0])
        fail_and_raise({Failure::Kind::mismatch, "ranks disagree: " + contrast(all[0], rank, all[rank])});
    }
  }

  /// Throws the failure of the lowest rank that has one, on every rank. The group stays usable.
  void agree(const Call& call, const Failure& mine);

  /// Collective. Hands `mine` to this host's ranks in other processes, and returns theirs by rank.
  std::vector<Descriptor> swap_descriptors(const Descriptor& mine);

  /// What `Reunion` needs of a group that may have failed. `number` tells its steps and attempts apart.
  void contribute_to_reunion(std::uint64_t number, const void* payload, std::size_t bytes);
  /// How many attempts there have been, and the set of ranks that they have excluded.
  struct Reunions {
    std::uint64_t attempts = 0;
    std::uint64_t left_out = 0;
  };
  Reunions& reunions() { return reunions_; }
  /// How often this rank has aborted the group, whether or not it had failed.
  std::uint32_t aborts() const { return aborts_.load(std::memory_order_relaxed); }
  /// During start-up: whether a rank that was admitted has gone without taking its seat.
  bool has_hung_up(int peer) const;

  // Health

  /// Throws if the group has failed.
  void check() {
    if (board_.failed() || forked()) [[unlikely]] {
      raise();
    }
  }
  /// Fails the group on all ranks, unless it has failed already. Any thread may call it. To a timeout it adds
  /// what each rank is doing.
  void fail(const Failure& failure);
  /// Fails the group on this host, with what another host has reported.
  void adopt(const Failure& failure);
  [[noreturn]] void fail_and_raise(const Failure& failure);
  /// Whether the group has failed and the user is yet to hear of it.
  bool failed_unnoticed() const { return board_.failed() && !noticed_.load(std::memory_order_relaxed); }
  void mark_noticed() { noticed_.store(true, std::memory_order_relaxed); }

  [[nodiscard]] Duty assign(std::function<void()> chore);

 private:
  Member(const Pose& pose, const Settings& settings);
  void join();
  void join_hosts(Exchange& exchange);
  void leave();
  void exchange(const Call& call, const void* mine, std::size_t bytes, void* all);
  Failure with_details(const Failure& failure) const;
  [[noreturn]] void raise();

  Id id_;
  Position position_;
  const Settings& settings_;
  std::atomic<std::chrono::nanoseconds> timeout_{settings_.timeout};
  Birthplace birthplace_;
  std::uint64_t calls_ = 0;
  std::uint64_t meetings_ = 0;
  /// A bit for each rank on another host.
  std::uint64_t remote_ = 0;
  std::uint64_t cookie_ = 0;
  std::vector<int> hosts_;
  std::array<std::atomic<int>, max_ranks> in_job_{};
  std::function<bool()> poller_;
  bool crowded_ = true;
  std::atomic<bool> noticed_ = false;
  std::atomic<bool> joined_ = false;
  std::atomic<std::uint32_t> aborts_ = 0;
  Reunions reunions_;
  std::mutex fail_mutex_;
  std::unique_ptr<Hub> hub_;
  Board board_;
  Seat* seat_ = nullptr;
  /// Null on one host. It is set under `fail_mutex_`.
  std::unique_ptr<Links> links_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace peerloom::group
