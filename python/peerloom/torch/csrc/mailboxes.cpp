#include "mailboxes.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

namespace peerloom::adapter {
namespace {

constexpr std::size_t slots_per_peer = 4;
constexpr std::size_t label_room = 64;

/// Pairs with the peer's `Group::signal`.
std::uint64_t load(std::uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }

}  // namespace

/// What a peer writes in this rank's memory. Its slots follow.
struct Mailboxes::Box {
  /// How many pieces it has put here, and how many of this rank's it has taken.
  alignas(64) std::uint64_t filled;
  alignas(64) std::uint64_t freed;
  std::uint64_t left;
};

Mailboxes::Mailboxes(Group& group)
    : group_(group),
      slot_bytes_(
          std::max<std::size_t>((std::size_t{512} << 10) / std::bit_ceil<unsigned>(group.size()), 16 << 10)),
      box_bytes_(sizeof(Box) + slots_per_peer * (label_room + slot_bytes_)),
      window_(group.allocate_bytes(group.size() * box_bytes_)),
      sent_(group.size()),
      received_(group.size()) {}

Mailboxes::Box& Mailboxes::box(int peer) const {
  return *reinterpret_cast<Box*>(static_cast<std::byte*>(window_.local()) + peer * box_bytes_);
}

std::byte* Mailboxes::slot(int peer, std::uint64_t number) const {
  return reinterpret_cast<std::byte*>(&box(peer) + 1) + number % slots_per_peer * (label_room + slot_bytes_);
}

bool Mailboxes::send(int peer, const Label& label, std::span<const std::byte>& rest) {
  if (sent_[peer] - load(box(peer).freed) == slots_per_peer) return false;
  const int rank = group_.rank();
  std::byte* const to = slot(rank, sent_[peer]);
  const std::size_t bytes = std::min(rest.size(), slot_bytes_);
  group_.put({to, sizeof label, DataType::uint8}, {&label, sizeof label, DataType::uint8}, peer);
  group_.put_signal({to + label_room, bytes, DataType::uint8}, {rest.data(), bytes, DataType::uint8},
                    &box(rank).filled, Signal::set, ++sent_[peer], peer);
  rest = rest.subspan(bytes);
  return true;
}

const Mailboxes::Label* Mailboxes::peek(int peer) const {
  return load(box(peer).filled) == received_[peer]
             ? nullptr
             : reinterpret_cast<const Label*>(slot(peer, received_[peer]));
}

void Mailboxes::receive(int peer, std::span<std::byte>& rest) {
  const std::size_t bytes = std::min(rest.size(), slot_bytes_);
  if (bytes != 0) std::memcpy(rest.data(), slot(peer, received_[peer]) + label_room, bytes);
  rest = rest.subspan(bytes);
  ++received_[peer];
  if (!has_left(peer)) group_.signal(&box(group_.rank()).freed, Signal::set, received_[peer], peer);
}

void Mailboxes::leave() {
  for (int peer = 0; peer < group_.size(); ++peer) {
    if (!has_left(peer)) group_.signal(&box(group_.rank()).left, Signal::set, 1, peer);
  }
}

bool Mailboxes::has_left(int peer) const { return load(box(peer).left) != 0; }

}  // namespace peerloom::adapter
