#include "execute/device/channels.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "execute/cut.hpp"
#include "execute/device/sources.hpp"

namespace peerloom::execute {
namespace {

using detail::u32;

static_assert(detail::channels::depth == channel_depth && detail::channels::most_messages == most_messages);

detail::Message for_kernel(const Message& message, const group::Member& member) {
  const group::Call::Words words = message.call.words();
  return {.call = {words[0], words[1]},
          .data = reinterpret_cast<char*>(message.data),
          .seen_at = std::bit_cast<char*>(message.seen_at),
          .next = 0,
          .peer = static_cast<unsigned char>(message.peer()),
          .type = static_cast<unsigned char>(message.call.type),
          .element_bytes = static_cast<unsigned char>(size_of(message.call.type)),
          .sends = message.sends(),
          .far = member.is_remote(message.peer())};
}

}  // namespace

DeviceChannels::DeviceChannels(Station& station, group::SymmetricHeap& heap) : station_(station) {
  const auto ranks = static_cast<std::size_t>(station.member.size());
  if (ranks == 1) return;
  const ChannelCut cut = cut_channels(2 * station.scratch_bytes, station.member.size(), station.blocks);
  const std::size_t port_bytes = sizeof(detail::channels::Port) + channel_depth * cut.slot_bytes;
  region_ = heap.allocate_private(detail::channels::ports + (ranks - 1) * cut.lanes * port_bytes);
  kernel_ = station.load(exchange_source, exchange_kernel_name, {.kind = group::Call::Kind::start});
  parameter_.self = station.identity();
  parameter_.lanes = static_cast<u32>(cut.lanes);
  parameter_.slot_bytes = static_cast<u32>(cut.slot_bytes);
  for (std::size_t peer = 0; peer < ranks; ++peer)
    parameter_.memory[peer] = reinterpret_cast<char*>(region_->peers[peer]);
}

u32 DeviceChannels::link(std::span<const Message> messages) {
  const auto is_head = [&](std::size_t at) {
    return at == 0 || !messages[at].shares_channel(messages[at - 1]);
  };
  list_.clear();
  for (std::size_t at = 0; at < messages.size(); ++at) {
    if (is_head(at)) list_.push_back(for_kernel(messages[at], station_.member));
  }
  const std::size_t heads = list_.size();
  for (std::size_t at = 0, next_head = 0, before = 0; at < messages.size(); ++at) {
    if (is_head(at)) {
      before = next_head++;
      continue;
    }
    list_[before].next = static_cast<unsigned short>(list_.size());
    before = list_.size();
    list_.push_back(for_kernel(messages[at], station_.member));
  }
  return static_cast<u32>(heads);
}

void DeviceChannels::exchange(std::span<const Message> messages, std::optional<Stream> stream) {
  const u32 heads = link(messages);
  const std::size_t longest = std::ranges::max(messages, {}, &Message::bytes).bytes();
  const auto lanes = std::clamp<std::size_t>(divide_up(longest, parameter_.slot_bytes), 1, parameter_.lanes);
  station_.enqueue(stream, Lane::Order::collective, [&](Stream queue, bool captured) {
    if (captured) station_.member.note_capture();
    // The list travels in the launches' own parameters, so that a graph keeps it.
    for (std::size_t first = 0; first < list_.size(); first += parameter_.count) {
      parameter_.first = static_cast<u32>(first);
      parameter_.count =
          static_cast<u32>(std::min<std::size_t>(list_.size() - first, detail::Exchange::capacity));
      std::copy_n(&list_[first], parameter_.count, parameter_.messages);
      const bool last = first + parameter_.count == list_.size();
      parameter_.heads = last ? heads : 0;
      station_.launch(kernel_, {last ? static_cast<int>(lanes) : 1, detail::most_threads}, &parameter_,
                      queue);
    }
  });
}

}  // namespace peerloom::execute
