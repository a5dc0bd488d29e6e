#include "group/reunion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "base/text.hpp"
#include "group/hosts/key.hpp"
#include "group/hosts/start.hpp"
#include "group/id.hpp"
#include "group/rank_set.hpp"

namespace peerloom::group {
namespace {

using Clock = std::chrono::steady_clock;

/// Between the two are the rounds of start-up.
constexpr std::uint64_t roll_call = 0;
constexpr std::uint64_t verdict = rounds_of_start_up + 1;
constexpr std::uint64_t steps = std::tuple_size_v<decltype(Seat::reunion)>;
static_assert(verdict < steps);

std::string describe_excluded(std::uint64_t set) { return format_ranks(ranks_in(set)); }

/// One attempt. Its steps are meetings on the parent's board that go on without those who have gone. A rank
/// that gives up goes straight to its verdict, and none starts another attempt before it has all verdicts.
class Reunion final : public Exchange {
 public:
  Reunion(Member& parent, std::uint64_t excluded)
      : parent_(parent), excluded_(excluded), first_(++parent.reunions().attempts * steps) {
    for (int peer = 0; peer < parent.size(); ++peer) members_ |= set_of(peer) & ~excluded;
  }

  Reunion(const Reunion&) = delete;
  Reunion& operator=(const Reunion&) = delete;
  ~Reunion() override { stall().set({}); }

  std::uint64_t members() const { return members_; }

  Invitation call_the_roll() {
    struct Answer {
      std::uint64_t excluded;
      Nonce name;
    };
    post(roll_call, Answer{excluded_, make_nonce()});
    members_ &= ~await(roll_call, {});
    const std::vector<int> ranks = ranks_in(members_);
    for (const int peer : ranks) {
      if (const std::uint64_t theirs = read<Answer>(peer, roll_call).excluded; theirs != excluded_) {
        throw Mismatch(fmt::format("ranks disagree: in shrink, rank {} excludes {}, but rank {} excludes {}",
                                   parent_.rank(), describe_excluded(excluded_), peer,
                                   describe_excluded(theirs)));
      }
    }
    // Hosts may differ on whether a dying rank had answered. Such ranks must not come to one hub.
    Nonce name = read<Answer>(ranks.front(), roll_call).name;
    name[0] ^= members_;
    return Invitation::within(parent_, ranks, name);
  }

  std::vector<std::string> all_gather(const std::string& mine, const Tend& tend) override {
    post(++step_, Value(mine));
    if (const std::uint64_t gone = await(step_, tend); gone != 0) Failure::death(ranks_in(gone)).raise();
    std::vector<std::string> values;
    for (const int peer : ranks_in(members_)) values.push_back(read<Value>(peer, step_).text());
    return values;
  }

  void check() override {
    for (const int peer : ranks_in(members_)) {
      const bool gone = is_gone(peer);
      if (!has_posted(peer, verdict)) {
        if (gone) Failure::death(std::array{peer}).raise();
      } else if (const auto failure = read<Failure>(peer, verdict)) {
        failure.raise();
      }
    }
  }

  void abandon(const Failure& failure) override {
    if (!std::exchange(concluded_, true)) post(verdict, failure);
  }

  /// What has gone wrong on any rank. A loss comes first, since the others may follow from it.
  Failure conclude(const Failure& mine) {
    abandon(mine);
    // Whoever is late now was late before.
    if (mine.kind == Failure::Kind::timeout || mine.kind == Failure::Kind::aborted) return mine;
    if (const std::uint64_t gone = await(verdict, {}); gone != 0) return Failure::death(ranks_in(gone));
    Failure found;
    for (const int peer : ranks_in(members_)) {
      const auto failure = read<Failure>(peer, verdict);
      if (!found || failure.kind == Failure::Kind::peer_lost) found = failure;
    }
    return found;
  }

 private:
  StallNote& stall() const { return parent_.board().seat(parent_.rank()).host_stall; }
  const Contribution& place(int peer, std::uint64_t step) const {
    return parent_.board().seat(peer).reunion[step];
  }
  bool has_posted(int peer, std::uint64_t step) const {
    return place(peer, step).number.load(std::memory_order_acquire) >= first_ + step;
  }
  bool is_gone(int peer) const { return parent_.board().seat(peer).presence.load() != Presence::present; }

  template <class T>
  void post(std::uint64_t step, const T& value) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= Contribution::capacity);
    parent_.contribute_to_reunion(first_ + step, &value, sizeof value);
  }

  template <class T>
  T read(int peer, std::uint64_t step) const {
    if (place(peer, step).number.load(std::memory_order_acquire) != first_ + step)
      throw Timeout(
          fmt::format("rank {} came to shrink after rank {} had given it up", parent_.rank(), peer));
    T value;
    std::memcpy(static_cast<void*>(&value), place(peer, step).payload.data(), sizeof value);
    return value;
  }

  /// Until all members have come to a step. Returns the set of those that have gone instead.
  std::uint64_t await(std::uint64_t step, const Tend& tend) {
    const Clock::time_point start = Clock::now();
    std::uint64_t gone = 0;
    for (std::uint64_t missing = members_;;) {
      for (const int peer : ranks_in(missing)) {
        // In this order: a rank that has gone has posted all that it ever will.
        const bool has_gone = is_gone(peer);
        if (has_posted(peer, step)) {
          missing &= ~set_of(peer);
        } else if (has_gone) {
          missing &= ~set_of(peer);
          gone |= set_of(peer);
        }
      }
      if (missing == 0) return gone;
      stall().set({{.kind = Call::Kind::shrink}, missing});
      if (step != roll_call && step != verdict) check();
      if (tend) tend();
      if (parent_.aborts() != aborts_)
        throw Aborted(fmt::format("rank {} aborted its shrink", parent_.rank()), {parent_.rank()});
      const Clock::duration waited = Clock::now() - start;
      if (waited >= parent_.timeout()) {
        throw Timeout(
            fmt::format("timed out: rank {} waited {:g} s in shrink for {}; to go on without a rank that "
                        "lives, exclude it",
                        parent_.rank(), std::chrono::duration<double>(parent_.timeout()).count(),
                        format_ranks(ranks_in(missing))),
            ranks_in(missing));
      }
      using namespace std::chrono_literals;
      std::this_thread::sleep_for(std::clamp<Clock::duration>(waited / 8, 100us, 20ms));
    }
  }

  Member& parent_;
  std::uint64_t excluded_;
  /// The number of the roll call.
  std::uint64_t first_;
  std::uint32_t aborts_ = parent_.aborts();
  std::uint64_t members_ = 0;
  std::uint64_t step_ = roll_call;
  bool concluded_ = false;
};

std::uint64_t checked_set(Member& parent, std::span<const int> excluded) {
  std::uint64_t set = 0;
  for (const int rank : excluded) {
    if (rank < 0 || rank >= parent.size())
      throw InvalidArgument(fmt::format("shrink: there is no rank {} in a group of {}", rank, parent.size()));
    if (rank == parent.rank())
      throw InvalidArgument(fmt::format("shrink: rank {} is excluded, and so must not call it", rank));
    set |= set_of(rank);
  }
  // They have not counted the attempts that they missed.
  for (const int rank : ranks_in(parent.reunions().left_out & ~set)) {
    const Seat& seat = parent.board().seat(rank);
    if (seat.presence.load() == Presence::present &&
        seat.reunion[roll_call].number.load() < parent.reunions().attempts * steps)
      throw InvalidArgument(
          fmt::format("shrink: an earlier one of this group excluded rank {}, so this must", rank));
  }
  parent.reunions().left_out |= set;
  return set;
}

}  // namespace

void reunite(Member& parent, std::span<const int> excluded,
             const std::function<void(const Invitation&)>& join) {
  if (parent.forked()) parent.check();
  const std::uint64_t set = checked_set(parent, excluded);
  for (std::uint64_t before = 0;;) {
    Reunion reunion(parent, set);
    Failure mine;
    bool joining = false;
    try {
      Invitation invitation = reunion.call_the_roll();
      joining = true;
      invitation.position.exchange = &reunion;
      join(invitation);
    } catch (const Aborted& error) {
      mine = {Failure::Kind::aborted, error.what(), set_of(error.ranks())};
    } catch (const GroupFailure&) {
      mine = Failure::in_start_up(parent.rank());
      if (joining) mine.culprits = 0;  // They may be the new group's numbers.
    } catch (...) {
      mine = Failure::caught(parent.rank());
    }
    const Failure failure = reunion.conclude(mine);
    if (!failure) break;
    if (failure.kind != Failure::Kind::peer_lost ||
        std::exchange(before, reunion.members()) == reunion.members())
      failure.raise();
  }
  // A loss or a timeout has now been dealt with. Results that a mismatch has spoilt have not.
  if (parent.board().failed() && parent.board().failure().kind != Failure::Kind::mismatch)
    parent.mark_noticed();
}

}  // namespace peerloom::group
