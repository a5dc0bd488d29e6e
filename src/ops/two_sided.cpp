#include "ops/two_sided.hpp"

#include <fmt/format.h>

#include "ops/arguments.hpp"

namespace peerloom::ops {
namespace {

using group::Call;

/// Up to here a copy through the slots is quicker than a fetch, for which the sender has to wait.
constexpr std::size_t longest_staged = 16 << 10;

}  // namespace

void TwoSided::list(std::string_view call, Call::Kind kind, ConstView data, int peer,
                    std::optional<Stream> stream) {
  check_peer(call, peer, member_.size());
  const char* role = kind == Call::Kind::send ? "data to send" : "room to receive in";
  check_view(call, role, data);
  execute::Message message = execute::message_of(kind, data, peer);
  if (message.sends() && data.bytes() > longest_staged && !member_.is_remote(peer)) {
    if (const group::Location location = heap_.find(data.data, data.bytes()))
      message.seen_at = location.seen_by(peer);
  }
  if (data.count != 0 && message.seen_at == 0) executor_.check_reach(role, data.data, stream);
  list_.add(message);
}

void TwoSided::exchange(std::string_view call, std::span<const Send> sends, std::span<const Receive> receives,
                        std::optional<Stream> stream) {
  list_.clear();
  for (const Send& send : sends) list(call, Call::Kind::send, send.data, send.peer, stream);
  for (const Receive& receive : receives) list(call, Call::Kind::receive, receive.data, receive.peer, stream);
  list_.arrange(call, member_.rank());

  for (const execute::Transfer& copy : list_.copies()) executor_.transfer(copy, stream);
  if (list_.messages().empty()) return;
  executor_.exchange(list_.messages(), stream);
  group::Ledger& ledger = member_.board().seat(member_.rank()).ledger;
  for (const execute::Message& message : list_.messages()) {
    auto& count = (message.sends() ? ledger.sent : ledger.received)[static_cast<std::size_t>(message.peer())];
    count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
}

void TwoSided::settle() {
  const group::Board& board = member_.board();
  const int rank = member_.rank();
  member_.close_ledger();
  const auto check = [&](int sender, int receiver) {
    const std::uint64_t sent = board.seat(sender).ledger.sent[static_cast<std::size_t>(receiver)].load();
    const std::uint64_t received =
        board.seat(receiver).ledger.received[static_cast<std::size_t>(sender)].load();
    // A graph's replays are not counted.
    if (sent <= received || board.seat(sender).replays.load() || board.seat(receiver).replays.load()) return;
    member_.fail(
        {group::Failure::Kind::mismatch, fmt::format("ranks disagree: rank {} called send {} times for rank "
                                                     "{}, which closed the group after it had received {}",
                                                     sender, sent, receiver, received)});
  };
  for (int peer = 0; peer < member_.size(); ++peer) {
    check(peer, rank);
    if (board.seat(peer).ledger.closed.load()) check(rank, peer);
  }
}

}  // namespace peerloom::ops
