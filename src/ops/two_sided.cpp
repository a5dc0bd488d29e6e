#include "ops/two_sided.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/arithmetic.hpp"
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
  execute::Message message{
      {.count = data.count, .kind = kind, .type = data.type, .root = static_cast<std::uint16_t>(peer)},
      static_cast<std::byte*>(const_cast<void*>(data.data))};
  if (message.sends() && data.bytes() > longest_staged && !member_.is_remote(peer)) {
    if (const group::Location location = heap_.find(data.data, data.bytes()))
      message.seen_at = location.seen_by(peer);
  }
  if (data.count != 0 && message.seen_at == 0) executor_.check_reach(role, data.data, stream);
  listed_.push_back({message, listed_.size()});
}

void TwoSided::pair_own(std::string_view call) {
  const auto [first, last] = std::ranges::equal_range(
      listed_, member_.rank(), {}, [](const Listed& listed) { return listed.message.peer(); });
  const auto sends = std::count_if(first, last, [](const Listed& listed) { return listed.message.sends(); });
  if (last - first != 2 * sends) {
    refuse(call, fmt::format("rank {} has {} sends to itself and {} receives from itself: they must pair up "
                             "within one send_receive",
                             member_.rank(), sends, last - first - sends));
  }
  own_.clear();
  for (auto send = first; send != first + sends; ++send) {
    const execute::Message& from = send->message;
    const execute::Message& to = send[sends].message;
    if (from.call.count != to.call.count || from.call.type != to.call.type)
      refuse(call, fmt::format("{} does not match {}", describe(from.call), describe(to.call)));
    if (to.data != from.data)
      own_.push_back({.to = to.data, .from = from.data, .bytes = from.bytes(), .peer = member_.rank()});
  }
  listed_.erase(first, last);
}

void TwoSided::check_apart(std::string_view call) {
  messages_.clear();
  for (const Listed& listed : listed_) {
    if (listed.message.bytes() != 0) messages_.push_back(listed.message);
  }
  for (const execute::Transfer& copy : own_) {
    const auto add = [&](Call::Kind kind, const void* data) {
      if (copy.bytes == 0) return;
      messages_.push_back({{.count = copy.bytes, .kind = kind, .root = static_cast<std::uint16_t>(copy.peer)},
                           static_cast<std::byte*>(const_cast<void*>(data))});
    };
    add(Call::Kind::send, copy.from);
    add(Call::Kind::receive, copy.to);
  }
  std::ranges::sort(messages_, {}, [](const execute::Message& message) { return address_of(message.data); });
  std::uintptr_t read_up_to = 0;
  std::uintptr_t written_up_to = 0;
  for (const execute::Message& message : messages_) {
    const std::uintptr_t start = address_of(message.data);
    if (start < written_up_to || (!message.sends() && start < read_up_to)) {
      refuse(call,
             fmt::format("the memory of the message {} rank {} overlaps another's, which only sends may",
                         message.sends() ? "to" : "from", message.peer()));
    }
    std::uintptr_t& end = message.sends() ? read_up_to : written_up_to;
    end = std::max(end, start + message.bytes());
  }
}

void TwoSided::exchange(std::string_view call, std::span<const Send> sends, std::span<const Receive> receives,
                        std::optional<Stream> stream) {
  if (sends.size() + receives.size() > execute::most_messages) {
    refuse(call, fmt::format("a call takes up to {} messages, not {}", execute::most_messages,
                             sends.size() + receives.size()));
  }
  listed_.clear();
  for (const Send& send : sends) list(call, Call::Kind::send, send.data, send.peer, stream);
  for (const Receive& receive : receives) list(call, Call::Kind::receive, receive.data, receive.peer, stream);
  // Sends were listed first, so this gathers each channel's messages.
  std::ranges::sort(listed_, {},
                    [](const Listed& listed) { return std::tuple(listed.message.peer(), listed.position); });
  pair_own(call);
  if (sends.size() + receives.size() > 1) check_apart(call);

  messages_.clear();
  for (const Listed& listed : listed_) messages_.push_back(listed.message);
  for (const execute::Transfer& copy : own_) executor_.transfer(copy, stream);
  if (messages_.empty()) return;
  executor_.exchange(messages_, stream);
  group::Ledger& ledger = member_.board().seat(member_.rank()).ledger;
  for (const execute::Message& message : messages_) {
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
    const bool closed = board.seat(peer).ledger.closed.load();  // First, since it publishes the counts.
    check(peer, rank);
    if (closed) check(rank, peer);
  }
}

}  // namespace peerloom::ops
