#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "peerloom/group.hpp"

namespace peerloom::adapter {

/// A few slots for each pair of ranks, in symmetric memory. Unlike `Group::send` and `receive`, nothing here
/// waits for the peer, and a receiver can look at a message before it chooses where to put it.
class Mailboxes {
 public:
  /// It comes with each piece of a message.
  struct Label {
    std::int64_t tag = 0;
    std::uint64_t bytes = 0;
    std::int64_t type = 0;
  };

  /// Collective.
  explicit Mailboxes(Group& group);

  /// Sends as much of `rest` as a slot holds, and drops it from there. False if no slot is free.
  bool send(int peer, const Label& label, std::span<const std::byte>& rest);
  /// Null unless a piece has come.
  const Label* peek(int peer) const;
  /// Moves that piece to the front of `rest`, and drops so much from there.
  void receive(int peer, std::span<std::byte>& rest);

  /// Tells the peers that this rank sends and receives no more.
  void leave();
  bool has_left(int peer) const;

 private:
  struct Box;
  Box& box(int peer) const;
  std::byte* slot(int peer, std::uint64_t number) const;

  Group& group_;
  std::size_t slot_bytes_;
  std::size_t box_bytes_;
  Window window_;
  /// By peer, in pieces.
  std::vector<std::uint64_t> sent_;
  std::vector<std::uint64_t> received_;
};

}  // namespace peerloom::adapter
