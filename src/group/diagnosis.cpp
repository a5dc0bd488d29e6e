#include "group/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/names.hpp"
#include "base/text.hpp"

namespace peerloom::group {
namespace {

using Kind = Failure::Kind;

double timeout_seconds(const Member& member) {
  return std::chrono::duration<double>(member.timeout()).count();
}

std::string condition_of(const Awaited& signal) {
  return fmt::format("word {} {}", name_of(signal.compare), signal.value);
}

Presence presence_of(const Member& member, int peer) {
  return member.board().seat(peer).presence.load(std::memory_order_acquire);
}

const CallLog& log_of(const Member& member, int rank) { return member.board().seat(rank).log; }

/// The first call in which the two logs differ.
Failure compare_logs(const Member& member, int peer) {
  const CallLog& mine = log_of(member, member.rank());
  const CallLog& theirs = log_of(member, peer);
  const std::uint64_t last = std::min(member.calls(), theirs.latest());
  for (std::uint64_t number = last - std::min(last, CallLog::depth) + 1; number <= last; ++number) {
    const auto call = mine.find(number);
    const auto peers_call = theirs.find(number);
    if (call && peers_call && *call != *peers_call) {
      return {Kind::mismatch, describe_mismatch(member.rank(), *call, peer, *peers_call)};
    }
  }
  // A peer that enqueues on a device can run so far ahead that its log no longer shows where it went astray.
  if (last == member.calls() && last != 0 && !theirs.find(last)) {
    return {Kind::mismatch, describe_mismatch(member.rank(), mine.find(last).value_or(Call{}), peer, Call{})};
  }
  return {};
}

bool logs_in_step(const Member& member, int peer) {
  return !member.board().seat(member.rank()).replays.load() && !member.board().seat(peer).replays.load();
}

bool has_arrived(const Member& member, int peer) {
  if (logs_in_step(member, peer)) return log_of(member, peer).latest() >= member.calls();
  const auto& contribution = member.board().seat(peer).contributions[member.meetings() % 2];
  return contribution.number.load() >= member.meetings();
}

std::string latest_call(const Member& member, int rank) {
  const CallLog& log = log_of(member, rank);
  return describe(log.find(log.latest()).value_or(Call{}));
}

std::vector<int> ranks_that_left(const Member& member) {
  std::vector<int> left;
  for (int peer = 0; peer < member.size(); ++peer) {
    if (presence_of(member, peer) == Presence::left) left.push_back(peer);
  }
  return left;
}

Failure diagnose_call(const Member& member, int due, bool overdue) {
  const auto steady = member.hold_mirrors();
  for (int peer = 0; peer < member.size(); ++peer) {
    if (peer == member.rank()) continue;
    // In this order, since a peer says that it captures before it logs the call.
    const Failure mismatch = compare_logs(member, peer);
    if (mismatch && logs_in_step(member, peer)) return mismatch;
  }
  std::vector<int> absent;
  for (int peer = 0; peer < member.size(); ++peer) {
    // In this order: a rank's log is final once it has left.
    const bool left = presence_of(member, peer) == Presence::left;
    if (has_arrived(member, peer)) continue;
    if (left) return left_early(member, latest_call(member, member.rank()), peer);
    if (overdue) absent.push_back(peer);
  }
  return overdue ? timed_out(member, latest_call(member, member.rank()), absent, due) : Failure();
}

Failure diagnose_load(const Member& member, bool overdue) {
  // A peer that is missing here is the likely reason why an earlier kernel still runs.
  Failure failure = diagnose_call(member, -1, overdue);
  if (failure.kind != Kind::timeout) return failure;
  return {Kind::timeout,
          fmt::format("{}; it has a kernel to load for this first call of its kind, which it can do only "
                      "once its device has finished all calls of all groups",
                      failure.text.data()),
          failure.culprits};
}

Failure diagnose_arrival(const Member& member, bool overdue) {
  const Member* parent = member.parent();
  if (parent != nullptr && parent->board().failed()) {
    const Failure& failure = parent->board().failure();
    return {failure.kind, std::string(in_parent) + failure.text.data()};
  }
  std::vector<int> absent;
  for (int peer = 0; peer < member.size(); ++peer) {
    // In this order: a rank that takes its seat does so before it hangs up.
    const bool gone = member.has_hung_up(peer);
    if (presence_of(member, peer) != Presence::awaited) continue;
    if (gone) return Failure::death(std::array{peer});
    absent.push_back(peer);
  }
  return overdue ? timed_out(member, "start-up", absent, -1) : Failure();
}

Failure diagnose_signal(const Member& member, const Awaited& signal, bool overdue) {
  const auto left = std::ssize(ranks_that_left(member));
  if (left > 0 && left == member.size() - 1) return signal_abandoned(member, signal);
  return overdue ? signal_timed_out(member, signal) : Failure();
}

Failure diagnose_message(const Member& member, const Call& message, bool overdue) {
  if (presence_of(member, message.root) == Presence::left)
    return left_early(member, describe(message), message.root);
  return overdue ? message_timed_out(member, message) : Failure();
}

}  // namespace

Failure diagnose(const Member& member, const Awaited& awaited, std::chrono::nanoseconds waited) {
  const bool overdue = waited >= member.timeout();
  switch (awaited.kind) {
    case Awaited::Kind::call: return diagnose_call(member, awaited.peer, overdue);
    case Awaited::Kind::quiet_device: return diagnose_load(member, overdue);
    case Awaited::Kind::arrival: return diagnose_arrival(member, overdue);
    case Awaited::Kind::signal: return diagnose_signal(member, awaited, overdue);
    case Awaited::Kind::message: return diagnose_message(member, *awaited.message, overdue);
  }
  return {};
}

Failure timed_out(const Member& member, std::string_view where, std::span<const int> absent, int peer) {
  std::string whom = "its peers, which have all arrived";
  if (!absent.empty()) {
    const int first = absent.front();
    whom = format_ranks(absent) + ", which did not arrive";
    whom += presence_of(member, first) == Presence::awaited
                ? ", or gave up before this rank came"
                : fmt::format("; rank {}'s latest call was {}", first, latest_call(member, first));
  } else if (peer >= 0) {
    whom = fmt::format("rank {}, which arrived but did not finish its part", peer);
  }
  return {Kind::timeout,
          fmt::format("timed out: rank {} waited {:g} s in {} for {} (PEERLOOM_TIMEOUT sets the limit)",
                      member.rank(), timeout_seconds(member), where, whom),
          absent.empty() ? set_of(peer) : set_of(absent)};
}

Failure left_early(const Member& member, std::string_view where, int peer) {
  return {Kind::peer_lost,
          fmt::format("rank {} closed the group, but rank {} needs it for {}", peer, member.rank(), where),
          set_of(peer)};
}

Failure counts_disagree(const Call& call, BlockEnd sender, BlockEnd receiver) {
  return {Kind::mismatch,
          fmt::format("ranks disagree: in {}, rank {} has count {} for rank {}, but rank {} expects count {}",
                      describe(call), sender.rank, sender.bytes / size_of(call.type), receiver.rank,
                      receiver.rank, receiver.bytes / size_of(call.type))};
}

Failure message_timed_out(const Member& member, const Call& message) {
  const bool sends = message.kind == Call::Kind::send;
  return {
      Kind::timeout,
      fmt::format("timed out: rank {} waited {:g} s in {} for rank {} to {}; that rank's latest collective "
                  "call was {} (PEERLOOM_TIMEOUT sets the limit{})",
                  member.rank(), timeout_seconds(member), describe(message), message.root,
                  sends ? "receive" : "send", latest_call(member, message.root),
                  sends ? ", and two ranks that both send first need send_receive" : ""),
      set_of(message.root)};
}

Failure messages_disagree(const Member& member, const Call& receive, Call sent) {
  sent.kind = Call::Kind::send;
  sent.root = static_cast<std::uint16_t>(member.rank());
  return {Kind::mismatch, describe_mismatch(member.rank(), receive, receive.root, sent)};
}

Failure signal_timed_out(const Member& member, const Awaited& signal) {
  const std::vector<int> left = ranks_that_left(member);
  return {
      Kind::timeout,
      fmt::format("timed out: rank {} waited {:g} s in wait_signal({}){} (PEERLOOM_TIMEOUT sets the limit)",
                  member.rank(), timeout_seconds(member), condition_of(signal),
                  left.empty() ? "" : fmt::format(", and {} had closed the group", format_ranks(left)))};
}

Failure signal_abandoned(const Member& member, const Awaited& signal) {
  return {Kind::peer_lost,
          fmt::format("{} closed the group, so nobody is left to end wait_signal({}) on rank {}",
                      format_ranks(ranks_that_left(member)), condition_of(signal), member.rank()),
          set_of(ranks_that_left(member))};
}

}  // namespace peerloom::group
