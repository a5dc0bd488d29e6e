#include "execute/message_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/arithmetic.hpp"
#include "peerloom/error.hpp"

namespace peerloom::execute {
namespace {

using group::Call;

[[noreturn]] void refuse(std::string_view call, std::string_view reason) {
  throw InvalidArgument(fmt::format("{}: {}", call, reason));
}

}  // namespace

void MessageList::pair_own(std::string_view call, int rank) {
  const auto [first, last] =
      std::ranges::equal_range(listed_, rank, {}, [](const Listed& listed) { return listed.message.peer(); });
  const auto sends = std::count_if(first, last, [](const Listed& listed) { return listed.message.sends(); });
  if (last - first != 2 * sends) {
    refuse(call, fmt::format("rank {} has {} sends to itself and {} receives from itself: they must pair up "
                             "within one send_receive",
                             rank, sends, last - first - sends));
  }
  copies_.clear();
  for (auto send = first; send != first + sends; ++send) {
    const Message& from = send->message;
    const Message& to = send[sends].message;
    if (from.call.count != to.call.count || from.call.type != to.call.type)
      refuse(call, fmt::format("{} does not match {}", describe(from.call), describe(to.call)));
    if (to.data != from.data)
      copies_.push_back({.to = to.data, .from = from.data, .bytes = from.bytes(), .peer = rank});
  }
  listed_.erase(first, last);
}

void MessageList::check_apart(std::string_view call) {
  messages_.clear();
  for (const Listed& listed : listed_) {
    if (listed.message.bytes() != 0 && listed.message.data != nullptr) messages_.push_back(listed.message);
  }
  for (const Transfer& copy : copies_) {
    const auto add = [&](Call::Kind kind, const void* data) {
      if (copy.bytes != 0 && data != nullptr)
        messages_.push_back(message_of(kind, {data, copy.bytes, DataType::uint8}, copy.peer));
    };
    add(Call::Kind::send, copy.from);
    add(Call::Kind::receive, copy.to);
  }
  std::ranges::sort(messages_, {}, [](const Message& message) { return address_of(message.data); });
  std::uintptr_t read_up_to = 0;
  std::uintptr_t written_up_to = 0;
  for (const Message& message : messages_) {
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

void MessageList::arrange(std::string_view call, int rank) {
  const std::size_t count = listed_.size();
  if (count > most_messages)
    refuse(call, fmt::format("a call takes up to {} messages, not {}", most_messages, count));
  // Sends were listed first, so this gathers each channel's messages.
  std::ranges::sort(listed_, {},
                    [](const Listed& listed) { return std::tuple(listed.message.peer(), listed.position); });
  pair_own(call, rank);
  if (count > 1) check_apart(call);
  messages_.clear();
  for (const Listed& listed : listed_) messages_.push_back(listed.message);
}

}  // namespace peerloom::execute
