#include "group/survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <thread>
#include <tuple>
#include <vector>

#include "base/text.hpp"
#include "group/rank_set.hpp"

namespace peerloom::group {
namespace {

Call latest_call(const Seat& seat) { return seat.log.find(seat.log.latest()).value_or(Call{}); }

/// Those whose logs have yet to come to the latest call of `rank`.
std::uint64_t behind(const Member& member, int rank) {
  const Board& board = member.board();
  std::uint64_t set = 0;
  for (int peer = 0; peer < member.size(); ++peer) {
    if (board.seat(peer).log.latest() < board.seat(rank).log.latest()) set |= set_of(peer);
  }
  return set;
}

struct State {
  std::string text;
  /// Whether the rank waits in a call of this group, and the set that it waits for.
  bool waits = false;
  std::uint64_t awaited = 0;
};

State state_of(const Member& member, int rank, bool silent) {
  const Seat& seat = member.board().seat(rank);
  const std::string latest = describe(latest_call(seat));
  if (seat.presence.load() == Presence::left) return {"closed the group after " + latest};
  if (seat.presence.load() == Presence::dead) return {"dead"};
  if (silent) return {"not answering, so stopped or cut off; last seen at " + latest};
  const Stall stall = current_stall(member, rank);
  if (const Stall other = seat.other_stall.get(); !stall && other) {
    return {fmt::format("in {} of another group{}", describe(other.call),
                        other.ranks != 0 ? ", waiting for " + format_ranks(ranks_in(other.ranks)) : "")};
  }
  if (!stall) return {"waiting for nobody in this group, after " + latest};
  return {fmt::format("in {}{}, waiting for {}", describe(stall.call),
                      seat.device_stall.get() ? " on the device" : "",
                      stall.ranks != 0 ? format_ranks(ranks_in(stall.ranks)) : "any rank"),
          true, stall.ranks};
}

std::string list(const std::vector<State>& states, std::uint64_t not_waiting, std::size_t room) {
  struct Line {
    State state;
    std::vector<int> ranks;
  };
  std::vector<Line> lines;
  for (int rank = 0; const State& state : states) {
    const auto same = std::ranges::find(lines, state.text, [](const Line& line) { return line.state.text; });
    (same != lines.end() ? *same : lines.emplace_back(Line{state, {}})).ranks.push_back(rank++);
  }
  std::ranges::stable_sort(lines, {}, [&](const Line& line) {
    return std::tuple(line.state.waits, (line.state.awaited & not_waiting) == 0, line.ranks.size());
  });
  std::string text;
  std::size_t left_out = 0;
  for (const auto& [state, ranks] : lines) {
    constexpr std::size_t last_line = 24;
    const std::string line = fmt::format("\n  {}: {}", format_ranks(ranks), state.text);
    if (text.size() + line.size() + last_line <= room) {
      text += line;
    } else {
      left_out += ranks.size();
    }
  }
  return left_out == 0 ? text : fmt::format("{}\n  and {} more", text, left_out);
}

}  // namespace

Stall stall_of(const Member& member, const Awaited& awaited) {
  switch (awaited.kind) {
    case Awaited::Kind::message: return {*awaited.message, set_of(awaited.message->root)};
    case Awaited::Kind::signal: return {{.kind = Call::Kind::signal}};
    case Awaited::Kind::arrival: return {{.kind = Call::Kind::start}};
    case Awaited::Kind::call:
    case Awaited::Kind::quiet_device: break;
  }
  return {latest_call(member.board().seat(member.rank())), set_of(awaited.peer)};
}

Stall current_stall(const Member& member, int rank) {
  const Seat& seat = member.board().seat(rank);
  if (const Stall on_device = seat.device_stall.get()) return on_device;
  Stall stall = seat.host_stall.get();
  if (stall && stall.call == latest_call(seat)) {
    if (const std::uint64_t late = behind(member, rank); late != 0) stall.ranks = late;
  }
  return stall;
}

std::uint64_t rouse_watches(const Member& member, std::chrono::steady_clock::time_point deadline) {
  const Board& board = member.board();
  std::array<std::uint32_t, max_ranks> before{};
  std::uint64_t silent = 0;
  for (int peer = 0; peer < member.size(); ++peer) {
    if (peer == member.rank() || board.is_mirror(peer) ||
        board.seat(peer).presence.load() != Presence::present)
      continue;
    silent |= set_of(peer);
    before.at(static_cast<std::size_t>(peer)) = board.seat(peer).rounds.load();
    board.seat(peer).watch_bell.ring();
  }
  while (silent != 0 && !board.failed() && std::chrono::steady_clock::now() < deadline) {
    // This may be the watch itself, and a peer may be asking the same.
    board.seat(member.rank()).rounds.fetch_add(1);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    for (const int peer : ranks_in(silent)) {
      if (board.seat(peer).rounds.load() != before.at(static_cast<std::size_t>(peer)))
        silent &= ~set_of(peer);
    }
  }
  return silent;
}

Survey survey(const Member& member, std::uint64_t awaited, std::uint64_t silent, std::size_t room) {
  std::vector<State> states;
  std::uint64_t not_waiting = 0;
  for (int rank = 0; rank < member.size(); ++rank) {
    states.push_back(state_of(member, rank, (silent & set_of(rank)) != 0));
    if (!states.back().waits) not_waiting |= set_of(rank);
  }
  std::uint64_t reached = awaited;
  for (std::uint64_t before = 0; std::exchange(before, reached) != reached;) {
    for (int rank = 0; const State& state : states)
      reached |= (reached & set_of(rank++)) != 0 ? state.awaited : 0;
  }
  const std::uint64_t ends = reached & not_waiting & ~set_of(member.rank());
  return {list(states, not_waiting, room), ends != 0 ? ends : awaited};
}

}  // namespace peerloom::group
