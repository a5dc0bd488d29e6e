#pragma once

#include <array>
#include <memory>
#include <span>

#include "execute/executor.hpp"

namespace peerloom::group {
struct Delivery;
}

namespace peerloom::execute::cpu {

/// Messages between pairs of ranks. Each pair has a few slots each way, and counters of its own, so the
/// other ranks take no part.
class Channels {
 public:
  /// Collective.
  Channels(group::Member& member, group::SymmetricHeap& heap);

  /// As `Executor::exchange`.
  void exchange(std::span<const Message> messages);

 private:
  struct Slot;
  struct Credit;

  /// How far one channel has come in its messages.
  struct Cursor {
    const Message* message = nullptr;
    const Message* end = nullptr;
    std::size_t offset = 0;
    /// A send has told its peer where to fetch the data.
    bool offered = false;
  };

  /// Counted in slots.
  struct Pair {
    std::uint64_t sent = 0;
    /// Of those sent, how many the peer is known to have emptied.
    std::uint64_t freed = 0;
    std::uint64_t received = 0;
  };

  /// Each moves one slot if it can, and says whether it did.
  bool send(Cursor& cursor);
  bool receive(Cursor& cursor);
  void deliver(const group::Delivery& delivery);
  static void advance(Cursor& cursor, std::size_t bytes);

  /// What `owner` keeps for `peer`: the credit for what it sends there, and slots for what comes from there.
  Credit& credit_at(int owner, int peer) const;
  Slot& slot_at(int owner, int peer, std::uint64_t number) const;

  group::Member& member_;
  group::Transport* transport_;
  std::size_t slot_bytes_;
  std::size_t pair_bytes_;
  std::shared_ptr<const group::Region> region_;
  std::array<Pair, max_ranks> pairs_{};
  std::array<Cursor, std::size_t{2} * max_ranks> cursors_{};
};

}  // namespace peerloom::execute::cpu
