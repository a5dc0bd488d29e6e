#include "execute/cpu/channels.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "execute/cut.hpp"
#include "group/diagnosis.hpp"
#include "group/transport/transport.hpp"
#include "plan/chunks.hpp"

namespace peerloom::execute::cpu {
namespace {

void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes != 0) std::memcpy(to, from, bytes);
}

std::uint64_t description_of(const group::Call& call) {
  return call.count << 8 | static_cast<std::uint64_t>(call.type);
}
group::Call described(std::uint64_t word) {
  return {.count = word >> 8, .type = static_cast<DataType>(word % 256)};
}

}  // namespace

/// The payload follows, unless it is so short that it fits the first cache line.
struct alignas(group::line_pair) Channels::Slot {
  /// How many slots have been filled, with this one. Stored last.
  std::atomic<std::uint64_t> number;
  /// See `description_of`.
  std::uint64_t description;
  /// Of data that the receiver is to fetch.
  const std::byte* address;
  alignas(32) std::array<std::byte, 32> short_payload;

  std::byte* payload(std::size_t bytes) {
    return bytes <= short_payload.size() ? short_payload.data() : reinterpret_cast<std::byte*>(this + 1);
  }
};

struct alignas(group::line_pair) Channels::Credit {
  std::atomic<std::uint64_t> freed;
};

Channels::Channels(group::Member& member, group::SymmetricHeap& heap)
    : member_(member),
      transport_(heap.transport()),
      slot_bytes_(cut_channels(member.settings().staging_bytes.value_or(0), member.size(), 1).slot_bytes),
      pair_bytes_(sizeof(Credit) + channel_depth * (sizeof(Slot) + slot_bytes_)),
      region_(heap.allocate_private(static_cast<std::size_t>(member.size() - 1) * pair_bytes_)) {}

Channels::Credit& Channels::credit_at(int owner, int peer) const {
  const auto position = static_cast<std::size_t>(plan::position_after(owner, peer, member_.size()));
  return *reinterpret_cast<Credit*>(region_->peers[static_cast<std::size_t>(owner)] + position * pair_bytes_);
}

Channels::Slot& Channels::slot_at(int owner, int peer, std::uint64_t number) const {
  auto* const first = reinterpret_cast<std::byte*>(&credit_at(owner, peer) + 1);
  return *reinterpret_cast<Slot*>(first + number % channel_depth * (sizeof(Slot) + slot_bytes_));
}

void Channels::advance(Cursor& cursor, std::size_t bytes) {
  cursor.offset += bytes;
  if (cursor.offset == cursor.message->bytes()) cursor = {cursor.message + 1, cursor.end};
}

void Channels::deliver(const group::Delivery& delivery) {
  if (!transport_->put(delivery)) member_.check();
}

bool Channels::send(Cursor& cursor) {
  const Message& message = *cursor.message;
  Pair& pair = pairs_[static_cast<std::size_t>(message.peer())];
  const std::uint64_t most_under_way = cursor.offered ? 0 : channel_depth - 1;
  if (pair.sent - pair.freed > most_under_way) {
    // Pairs with the store in `receive`: the peer is done with the slot, or with the data that it fetched.
    pair.freed = credit_at(member_.rank(), message.peer()).freed.load(std::memory_order_acquire);
    if (pair.sent - pair.freed > most_under_way) return false;
  }
  if (cursor.offered) {
    advance(cursor, message.bytes());
    return true;
  }

  Slot& slot = slot_at(message.peer(), member_.rank(), pair.sent);
  cursor.offered = message.seen_at != 0;
  const std::size_t bytes = cursor.offered ? 0 : std::min(message.bytes() - cursor.offset, slot_bytes_);
  const std::uint64_t description = description_of(message.call);
  if (member_.is_remote(message.peer())) {
    deliver({slot.payload(bytes),
             {message.data + cursor.offset, bytes},
             std::array{group::FarUpdate{&slot.description, description},
                        group::FarUpdate{&slot.number, ++pair.sent}}});
  } else {
    copy_bytes(slot.payload(bytes), message.data + cursor.offset, bytes);
    slot.description = description;
    slot.address = std::bit_cast<const std::byte*>(message.seen_at);
    slot.number.store(++pair.sent, std::memory_order_release);  // Pairs with the load in `receive`.
    member_.nudge(message.peer());
  }
  if (!cursor.offered) advance(cursor, bytes);
  return true;
}

bool Channels::receive(Cursor& cursor) {
  const Message& message = *cursor.message;
  Pair& pair = pairs_[static_cast<std::size_t>(message.peer())];
  Slot& slot = slot_at(member_.rank(), message.peer(), pair.received);
  if (slot.number.load(std::memory_order_acquire) != pair.received + 1) return false;
  if (slot.description != description_of(message.call))
    member_.fail_and_raise(messages_disagree(member_, message.call, described(slot.description)));

  const bool fetches = slot.address != nullptr;
  const std::size_t bytes =
      fetches ? message.bytes() : std::min(message.bytes() - cursor.offset, slot_bytes_);
  copy_bytes(message.data + cursor.offset, fetches ? slot.address : slot.payload(bytes), bytes);
  std::atomic<std::uint64_t>& freed = credit_at(message.peer(), member_.rank()).freed;
  ++pair.received;
  if (!member_.is_remote(message.peer())) {
    freed.store(pair.received, std::memory_order_release);
    member_.nudge(message.peer());
  } else if (pair.received % (channel_depth / 2) == 0) {
    // A credit costs the network as much as a message does, and no remote sender waits for an odd one.
    deliver({.updates = std::array{group::FarUpdate{&freed, pair.received}}});
  }
  advance(cursor, bytes);
  return true;
}

void Channels::exchange(std::span<const Message> messages) {
  std::size_t open = 0;
  for (const Message& message : messages) {
    if (open == 0 || !message.shares_channel(*cursors_[open - 1].message)) cursors_[open++] = {&message};
    cursors_[open - 1].end = &message + 1;
  }
  while (open != 0) {
    const group::Awaited awaited{.kind = group::Awaited::Kind::message,
                                 .message = &cursors_[0].message->call};
    group::await(member_, awaited, [&] {
      bool moved = false;
      for (Cursor& cursor : std::span(cursors_).first(open))
        moved |= cursor.message->sends() ? send(cursor) : receive(cursor);
      return moved;
    });
    const auto is_done = [](const Cursor& cursor) { return cursor.message == cursor.end; };
    open -= std::ranges::remove_if(std::span(cursors_).first(open), is_done).size();
  }
}

}  // namespace peerloom::execute::cpu
