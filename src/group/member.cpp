#include "group/member.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "group/diagnosis.hpp"
#include "group/environment.hpp"
#include "group/hosts/links.hpp"
#include "group/hosts/pose.hpp"
#include "group/hosts/start.hpp"
#include "group/hub.hpp"
#include "group/survey.hpp"
#include "group/wait.hpp"
#include "group/watch.hpp"

namespace peerloom::group {

void Position::check() const {
  if (size < 1 || size > max_ranks) {
    throw InvalidArgument(fmt::format("a group has 1 to {} ranks, not {}", max_ranks, size));
  }
  if (rank < 0 || rank >= size) {
    throw InvalidArgument(fmt::format("there is no rank {} in a group of size {}", rank, size));
  }
}

Member::Member(const Id& id, const Position& position, const Settings& settings) try
    : Member(Pose(id, position, settings), settings) {
} catch (const std::exception& error) {
  // Peers that never saw this rank arrive can learn why only through the group that they came from.
  if (position.parent != nullptr) {
    position.parent->fail({Failure::Kind::peer_lost, fmt::format("rank {} could not join its subgroup: {}",
                                                                 position.parent->rank(), error.what())});
  }
}

Member::Member(const Pose& pose, const Settings& settings)
    : id_(pose.id()),
      position_(pose.position()),
      settings_(settings),
      hosts_(static_cast<std::size_t>(position_.size)),
      hub_(std::make_unique<Hub>(id_, position_, settings)),
      board_(hub_->open_board()),
      seat_(&board_.seat(position_.rank)) {
  seat_->process = process_token();
  for (std::size_t peer = 0; peer < hosts_.size(); ++peer)
    in_job_.at(peer) = position_.in_job.empty() ? static_cast<int>(peer) : position_.in_job[peer];
  watch_ = std::make_unique<Watch>(*this);
  try {
    join();
  } catch (...) {
    if (position_.exchange != nullptr) {
      fail(Failure::in_start_up(rank()));
      position_.exchange->abandon(board_.failure());
    }
    leave();
    throw;
  }
  position_.parent = nullptr;
  position_.exchange = nullptr;
  joined_.store(true);
}

void Member::join() {
  if (position_.exchange != nullptr) {
    join_hosts(*position_.exchange);
  } else {
    hub_->admit_all(*this);
  }
  for (int peer = 0; peer < size(); ++peer) nudge(peer);
  int arrived = 0;
  await(*this, {.kind = Awaited::Kind::arrival}, [&] {
    while (arrived < size() &&
           board_.seat(arrived).presence.load(std::memory_order_acquire) != Presence::awaited) {
      ++arrived;
    }
    return arrived == size();
  });
}

void Member::join_hosts(Exchange& exchange) {
  // A rank speaks in the exchange only once it is admitted, so by the end all of this host are in.
  hub_->admit_during(*this, [&] { hosts_ = find_hosts(*this, exchange, hub_->centre()); });
  for (int peer = 0; peer < size(); ++peer) {
    if (hosts_[static_cast<std::size_t>(peer)] == hosts_[static_cast<std::size_t>(rank())]) continue;
    remote_ |= std::uint64_t{1} << peer;
    board_.mirror(peer);
  }
  if (!spans_hosts()) return;
  {
    const std::scoped_lock lock(fail_mutex_);
    links_ = std::make_unique<Links>(*this);
  }
  cookie_ = connect_hosts(*this, exchange, Credentials::of(id_), *links_).derive("cookie").words[0];
}

Member::~Member() { leave(); }

void Member::leave() {
  watch_.reset();
  if (links_) links_->leave();
}

void Member::find_ranks_in_job() {
  const std::vector<int> launched = gather({.kind = Call::Kind::start}, launched_rank().value_or(-1));
  // Threads of one process have one number between them.
  const std::set<int> distinct(launched.begin(), launched.end());
  if (distinct.size() == launched.size() && !distinct.contains(-1))
    std::ranges::copy(launched, in_job_.begin());
}

bool Member::one_process() const {
  for (int peer = 0; peer < size(); ++peer) {
    if (!is_remote(peer) && !shares_process(peer)) return false;
  }
  return true;
}

int Member::local_rank() const {
  const auto own = hosts_.begin() + rank();
  return position_.local_rank.value_or(static_cast<int>(std::count(hosts_.begin(), own, *own)));
}

std::unique_lock<std::mutex> Member::hold_mirrors() const {
  return links_ ? links_->hold() : std::unique_lock<std::mutex>();
}

void Member::close_ledger() {
  seat_->ledger.closed.store(true);  // Sequentially consistent, like the loads that follow it.
  if (links_) links_->refresh(std::chrono::steady_clock::now() + std::chrono::seconds(1));
}

void Member::skip_to_call(std::uint64_t number) {
  const Call call{.kind = Call::Kind::barrier};
  meet(call);
  // Stays on the same side of the alternation of halves, and leaves no old entry in the log.
  calls_ = number - 1 + (number - 1 - calls_) % 2 - CallLog::depth;
  for (std::uint64_t entry = 0; entry < CallLog::depth; ++entry) begin(call);
}

void Member::exchange(const Call& call, const void* mine, std::size_t bytes, void* all) {
  check();
  begin(call);
  const std::uint64_t meeting = ++meetings_;
  Contribution& own = seat_->contributions[meeting % 2];
  own.call = call;
  if (bytes != 0) std::memcpy(own.payload.data(), mine, bytes);
  own.number.store(meeting, std::memory_order_release);  // Pairs with the load below.
  for (int peer = 0; peer < size(); ++peer) nudge(peer);
  if (links_) links_->contribute(Frame::Kind::contribution, meeting, call, mine, bytes);

  for (int peer = 0; peer < size(); ++peer) {
    const Contribution& theirs = board_.seat(peer).contributions[meeting % 2];
    await(*this, {.peer = peer}, [&] { return theirs.number.load(std::memory_order_acquire) == meeting; });
    if (theirs.call != call) {
      fail_and_raise({Failure::Kind::mismatch, describe_mismatch(rank(), call, peer, theirs.call)});
    }
    if (bytes != 0) {
      std::memcpy(static_cast<std::byte*>(all) + static_cast<std::size_t>(peer) * bytes,
                  theirs.payload.data(), bytes);
    }
  }
}

void Member::contribute_to_reunion(std::uint64_t number, const void* payload, std::size_t bytes) {
  Contribution& own = seat_->reunion[number % seat_->reunion.size()];
  std::memcpy(own.payload.data(), payload, bytes);
  own.number.store(number, std::memory_order_release);  // Pairs with the load in `Reunion`.
  for (int peer = 0; peer < size(); ++peer) nudge(peer);
  if (links_) links_->contribute(Frame::Kind::reunion, number, {}, payload, bytes);
}

bool Member::has_hung_up(int peer) const { return hub_->has_hung_up(peer); }

void Member::agree(const Call& call, const Failure& mine) {
  for (const Failure& failure : gather(call, mine)) {
    if (failure) failure.raise();
  }
}

std::vector<Descriptor> Member::swap_descriptors(const Descriptor& mine) { return hub_->swap(*this, mine); }

Failure Member::with_details(const Failure& failure) const {
  std::string text = failure.text.data();
  const std::vector<int> in_job(in_job_.begin(), in_job_.begin() + size());
  const bool renumbered =
      !position_.in_job.empty() || !std::ranges::is_sorted(in_job) || in_job.back() != size() - 1;
  if (renumbered && !text.starts_with(in_parent))
    text += fmt::format(" (this subgroup's ranks, from 0, are the job's {})", format_ranks(in_job));
  if (failure.kind != Failure::Kind::timeout || !joined_.load() || board_.failed() || forked())
    return {failure.kind, text, failure.culprits};

  const auto deadline = [] { return std::chrono::steady_clock::now() + std::chrono::milliseconds(250); };
  std::uint64_t silent = rouse_watches(*this, deadline());
  if (links_) silent |= links_->claim_timeout(deadline());
  const Survey found = survey(*this, failure.culprits, silent,
                              failure.text.size() - std::min(text.size(), failure.text.size()));
  return {failure.kind, text + found.text, found.culprits};
}

void Member::fail(const Failure& failure) {
  if (failure.kind == Failure::Kind::aborted) aborts_.fetch_add(1, std::memory_order_relaxed);
  const Failure detailed = with_details(failure);
  std::unique_lock lock(fail_mutex_);
  board_.post_failure(rank(), detailed);
  Links* const links = links_.get();
  lock.unlock();  // The links call `adopt` under a mutex of their own.
  if (links != nullptr && !forked()) links->report(board_.failure());
}

void Member::adopt(const Failure& failure) {
  const std::scoped_lock lock(fail_mutex_);
  board_.post_failure(rank(), failure);
}

void Member::fail_and_raise(const Failure& failure) {
  fail(failure);
  raise();
}

void Member::raise() {
  if (forked()) throw Error("a forked child cannot use its parent's group");
  mark_noticed();
  board_.failure().raise();
}

Member::Duty Member::assign(std::function<void()> chore) {
  watch_->assign(std::move(chore));
  return {watch_.get(), [](Watch* watch) { watch->assign(nullptr); }};
}

}  // namespace peerloom::group
