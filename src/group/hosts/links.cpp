#include "group/hosts/links.hpp"

#include <fmt/format.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/text.hpp"
#include "group/member.hpp"
#include "group/rank_set.hpp"
#include "group/thread.hpp"

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;
using Kind = Frame::Kind;

constexpr auto tick = 50ms;
/// A rank may exit because of a failure of which the news is still on its way here.
constexpr auto grace = 50ms;
/// For the failure of a rank that has claimed a timeout, and may have been stopped since.
constexpr auto patience = 1s;

/// A rank's seat as far as one peer reads it. The calls up to `latest` that are new to the peer follow.
struct Snapshot {
  std::uint64_t latest = 0;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::uint32_t replays = 0;
  std::uint32_t closed = 0;
  Stall host_stall{};
  Stall device_stall{};
  Stall other_stall{};
};

std::string write_snapshot(const Seat& seat, int peer, std::uint64_t& shown) {
  Snapshot snapshot;
  std::string calls;
  for (bool whole = false; !whole;) {
    snapshot.latest = seat.log.latest();
    calls.clear();
    whole = true;
    const std::uint64_t count = std::min(snapshot.latest - shown, CallLog::depth - 1);
    for (std::uint64_t number = snapshot.latest - count + 1; whole && number <= snapshot.latest; ++number) {
      const std::optional<Call> call = seat.log.find(number);
      whole = call.has_value();  // Otherwise the rank has moved on meanwhile.
      if (call) calls += bytes_in(*call);
    }
  }
  shown = snapshot.latest;
  // In this order: `replays` covers the calls before it, and `closed` the counts after it.
  snapshot.replays = seat.replays.load() ? 1 : 0;
  snapshot.closed = seat.ledger.closed.load() ? 1 : 0;
  snapshot.sent = seat.ledger.sent[static_cast<std::size_t>(peer)].load();
  snapshot.received = seat.ledger.received[static_cast<std::size_t>(peer)].load();
  snapshot.host_stall = seat.host_stall.get();
  snapshot.device_stall = seat.device_stall.get();
  snapshot.other_stall = seat.other_stall.get();
  return std::string(bytes_in(snapshot)) + calls;
}

bool read_snapshot(std::string_view body, Seat& mirror, int rank) {
  Snapshot snapshot;
  if (!take(body, snapshot)) return false;
  mirror.replays.store(snapshot.replays != 0);
  std::uint64_t number = snapshot.latest - body.size() / sizeof(Call);
  for (Call call; take(body, call);) mirror.log.append(++number, call);
  mirror.ledger.sent[static_cast<std::size_t>(rank)].store(snapshot.sent);
  mirror.ledger.received[static_cast<std::size_t>(rank)].store(snapshot.received);
  mirror.ledger.closed.store(snapshot.closed != 0);
  mirror.host_stall.set(snapshot.host_stall);
  mirror.device_stall.set(snapshot.device_stall);
  mirror.other_stall.set(snapshot.other_stall);
  return true;
}

bool read_contribution(std::string_view body, std::span<Contribution> places) {
  std::uint64_t meeting = 0;
  if (!take(body, meeting)) return false;
  Contribution& contribution = places[meeting % places.size()];
  if (!take(body, contribution.call) || body.size() > Contribution::capacity) return false;
  std::memcpy(contribution.payload.data(), body.data(), body.size());
  contribution.number.store(meeting);  // Pairs with the loads of `Member::exchange` and `Reunion`.
  return true;
}

}  // namespace

Links::Links(Member& member)
    : member_(member),
      alarm_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      connections_(static_cast<std::size_t>(member.size())),
      shown_(connections_.size()) {
  if (!alarm_) throw_errno("cannot create an eventfd");
  thread_ = start_thread("peerloom-links", [this] { run(); });
}

Links::~Links() { leave(); }

void Links::add(int peer, Connection connection) {
  const std::scoped_lock lock(mutex_);
  connections_[static_cast<std::size_t>(peer)] = std::move(connection);
  member_.board().seat(peer).presence.store(Presence::present);
  unread_ |= set_of(peer);  // Frames may have come in with the end of the handshake.
  ::eventfd_write(alarm_.get(), 1);
}

void Links::broadcast(Kind kind, std::string_view body) {
  for (Connection& connection : connections_) {
    if (connection) connection.send(kind, body);
  }
}

void Links::contribute(Kind kind, std::uint64_t number, const Call& call, const void* payload,
                       std::size_t bytes) {
  std::string body = std::string(bytes_in(number)).append(bytes_in(call));
  if (bytes != 0) body.append(static_cast<const char*>(payload), bytes);
  const std::scoped_lock lock(mutex_);
  broadcast(kind, body);
}

void Links::report(const Failure& failure) {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(reported_, true)) broadcast(Kind::failure, bytes_in(failure));
}

void Links::show(int peer, Kind kind) {
  const auto at = static_cast<std::size_t>(peer);
  if (!connections_[at]) return;
  connections_[at].send(kind, write_snapshot(member_.board().seat(member_.rank()), peer, shown_[at]));
}

void Links::show_if_still() {
  const std::uint64_t latest = member_.board().seat(member_.rank()).log.latest();
  if (std::exchange(seen_, latest) != latest || std::exchange(still_, latest) == latest) return;
  for (int peer = 0; peer < member_.size(); ++peer) show(peer, Kind::snapshot);
}

std::uint64_t Links::refresh(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  for (int peer = 0; peer < member_.size(); ++peer) {
    if (connections_[static_cast<std::size_t>(peer)]) unanswered_ |= set_of(peer);
    show(peer, Kind::question);
  }
  answered_.wait_until(lock, deadline, [&] { return unanswered_ == 0 || member_.board().failed(); });
  return unanswered_;
}

std::uint64_t Links::claim_timeout(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (!yields_ && !std::exchange(claimed_, true)) broadcast(Kind::claim, {});
  lock.unlock();
  // A peer that has not heard this claim before making its own sends that ahead of its answer.
  const std::uint64_t silent = refresh(deadline);
  lock.lock();
  if (yields_) answered_.wait_for(lock, patience, [&] { return member_.board().failed(); });
  return silent;
}

void Links::leave() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    leaving_ = true;
  }
  ::eventfd_write(alarm_.get(), 1);
  thread_.join();
  // So that no peer takes this rank's leaving for the cause.
  if (member_.board().failed()) report(member_.board().failure());
  const std::scoped_lock lock(mutex_);
  for (int peer = 0; peer < member_.size(); ++peer) show(peer, Kind::goodbye);
  Connection::linger(connections_);
}

void Links::run() {
  try {
    serve();
  } catch (const std::exception& error) {
    member_.fail({Failure::Kind::device, fmt::format("rank {}: {}", member_.rank(), error.what())});
  }
}

void Links::serve() {
  std::vector<pollfd> interests;
  Clock::time_point next_tick = Clock::now() + tick;
  for (std::unique_lock lock(mutex_); !leaving_;) {
    interests.clear();
    for (const Connection& connection : connections_) interests.push_back(connection.interest());
    interests.push_back({.fd = alarm_.get(), .events = POLLIN, .revents = 0});
    Failure found;
    if (Clock::now() >= verdict_at_) {
      found = verdict();
      verdict_at_ = Clock::time_point::max();
    }

    lock.unlock();
    member_.nudge(member_.rank());
    answered_.notify_all();
    if (found) member_.fail(found);
    await_any(interests, tick);
    if (eventfd_t count = 0; interests.back().revents != 0) ::eventfd_read(alarm_.get(), &count);
    lock.lock();

    const std::uint64_t unread = std::exchange(unread_, 0);
    for (int peer = 0; peer < member_.size(); ++peer) {
      if (interests[static_cast<std::size_t>(peer)].revents != 0 || (unread & set_of(peer)) != 0) read(peer);
    }
    if (Clock::now() >= next_tick) {
      show_if_still();
      next_tick = Clock::now() + tick;
    }
  }
}

void Links::read(int peer) {
  Connection& connection = connections_[static_cast<std::size_t>(peer)];
  bool sound = true;
  while (sound) {
    const std::optional<Frame> frame = connection.receive();
    if (!frame) break;
    sound = apply(peer, *frame);
  }
  const bool left = member_.board().seat(peer).presence.load() == Presence::left;
  if (sound && !left && !connection.ended()) return;
  if (!left) {
    const int error = connection.error();
    (error == 0 || error == ECONNRESET || error == EPIPE ? dead_ : cut_off_).push_back(peer);
    member_.board().seat(peer).presence.store(Presence::dead);
    verdict_at_ = std::min(verdict_at_, Clock::now() + grace);
  }
  connection = Connection();
  unanswered_ &= ~set_of(peer);
}

bool Links::apply(int peer, const Frame& frame) {
  Seat& mirror = member_.board().seat(peer);
  std::string_view body = frame.body;
  if (frame.kind == Kind::contribution) return read_contribution(body, mirror.contributions);
  if (frame.kind == Kind::reunion) return read_contribution(body, mirror.reunion);
  if (frame.kind == Kind::claim) {
    yields_ = yields_ || !claimed_ || peer < member_.rank();
    return true;
  }
  if (frame.kind == Kind::failure) {
    Failure failure;
    if (!take(body, failure)) return false;
    failure.text.back() = '\0';
    // Passed on before it is posted, since the program may then exit, which peers must not take for the
    // cause.
    if (!std::exchange(reported_, true)) broadcast(Kind::failure, bytes_in(failure));
    member_.adopt(failure);
    return true;
  }
  if (!read_snapshot(body, mirror, member_.rank())) return false;
  if (frame.kind == Kind::question) show(peer, Kind::answer);
  if (frame.kind == Kind::answer) unanswered_ &= ~set_of(peer);
  // Publishes the final log to `diagnose`.
  if (frame.kind == Kind::goodbye) mirror.presence.store(Presence::left);
  return true;
}

Failure Links::verdict() const {
  std::vector<int> ranks = dead_.empty() ? cut_off_ : dead_;
  std::ranges::sort(ranks);
  if (!dead_.empty()) return Failure::death(ranks);
  return {Failure::Kind::peer_lost,
          fmt::format("rank {} lost its link to {}: the network is cut or that host is down, for nothing has "
                      "answered for {} s",
                      member_.rank(), format_ranks(ranks), silence_limit.count()),
          set_of(ranks)};
}

}  // namespace peerloom::group
