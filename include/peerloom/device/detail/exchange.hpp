#pragma once

// The kernel behind send and receive. Each block is a lane, which takes every `lanes`-th slot's worth of each
// message. It serves all open channels in turn and blocks on none, so a batch needs no block per peer.

#include "peerloom/device/detail/errand.hpp"

namespace peerloom::detail {

/// How far a lane has come in the messages of one channel. One thread keeps it, and all read its copy.
class Cursor {
  using Port = channels::Port;

 public:
  enum class State : u32 { waiting, ready, done, failed };

  PEERLOOM_INLINE void open(const Exchange& exchange, u32 first) {
    take(exchange, first);
    const Port& own = port(exchange, exchange.self.rank, message_.peer);
    slots_ = message_.sends ? own.sent : own.received;
    skip_finished(exchange);
  }

  /// Looks whether the next slot can be moved.
  PEERLOOM_INLINE State look(const Exchange& exchange) {
    if (state_ == State::waiting)
      state_ = message_.sends ? look_to_send(exchange) : look_to_receive(exchange);
    return state_;
  }

  /// For the whole block.
  PEERLOOM_INLINE void copy(const Exchange& exchange) const {
    if (state_ != State::ready || (message_.sends && (address_ != nullptr || message_.far))) return;
    u64 offset = offset_;
#pragma unroll 1
    do {
      const u64 left = bytes() - offset;
      char* const own = message_.data + offset;
      char* const other = address_ != nullptr ? address_ + offset : slot(exchange);
      copy_bytes(message_.sends ? other : own, message_.sends ? own : other,
                 static_cast<u32>(left < exchange.slot_bytes ? left : exchange.slot_bytes));
      offset += stride(exchange);
    } while (address_ != nullptr && offset < bytes());
  }

  /// Tells the peer of the slot that has been copied, and moves on.
  PEERLOOM_INLINE void advance(const Exchange& exchange) {
    if (state_ != State::ready) return;
    state_ = State::waiting;
    Port& own = port(exchange, exchange.self.rank, message_.peer);
    Port& peers = port(exchange, message_.peer, exchange.self.rank);
    // The releases follow a barrier, so they cover the whole block's accesses. They pair with `look`.
    if (!message_.sends) {
      own.received = ++slots_;
      if (!message_.far) {
        store_release(&peers.freed, slots_);
      } else if (slots_ % (channels::depth / 2) == 0) {
        // A credit costs the network as much as a message does, and no remote sender waits for an odd one.
        if (!hand_over(exchange.self, setting(&peers.freed, slots_))) return give_up();
      }
    } else if (message_.far) {
      if (!post(exchange, peers.envelopes[slots_ % channels::depth])) return give_up();
      own.sent = ++slots_;
    } else if (!offered_) {
      channels::Envelope& envelope = peers.envelopes[slots_ % channels::depth];
      envelope.count = message_.call[0];
      envelope.type = message_.type;
      envelope.address = address_;
      own.sent = ++slots_;
      store_release(&envelope.number, slots_);
      offered_ = address_ != nullptr;
      if (offered_) return;
    }
    offset_ = address_ != nullptr ? ~0ULL : offset_ + stride(exchange);
    skip_finished(exchange);
  }

  PEERLOOM_INLINE State state() const { return state_; }

  PEERLOOM_INLINE bool is_hopeless(const Exchange& exchange, u64 since) {
    if (state_ != State::waiting) return false;
    if (has_failed(exchange.self)) return true;
    // Before the last look: a rank that has left has done all that it ever will.
    const bool left = (load_acquire(&exchange.self.mailbox->left) >> message_.peer & 1) != 0;
    const Stall stall{{message_.call[0], message_.call[1]}, set_of(message_.peer)};
    if (look(exchange) != State::waiting || (!left && !is_overdue(exchange.self, since, stall))) return false;
    fail(exchange, left ? Fault::left : Fault::timeout);
    return true;
  }

  PEERLOOM_INLINE State fail(const Exchange& exchange, Fault::Kind kind, u64 count = 0, u64 type = 0) {
    report(exchange.self, {kind, message_.peer, 0, {message_.call[0], message_.call[1]}, {count, type}});
    return state_ = State::failed;
  }

  static PEERLOOM_INLINE Message* stash(const Exchange& exchange) {
    return reinterpret_cast<Message*>(exchange.memory[exchange.self.rank] + channels::stash);
  }

 private:
  static PEERLOOM_INLINE u64 stride(const Exchange& exchange) {
    return u64{exchange.lanes} * exchange.slot_bytes;
  }

  /// This lane's port at `owner` for `peer`.
  static PEERLOOM_INLINE Port& port(const Exchange& exchange, u32 owner, u32 peer) {
    const u64 position = (peer - (peer > owner ? 1 : 0)) * exchange.lanes + block_index();
    const u64 port_bytes = sizeof(Port) + channels::depth * exchange.slot_bytes;
    return *reinterpret_cast<Port*>(exchange.memory[owner] + channels::ports + position * port_bytes);
  }

  PEERLOOM_INLINE char* slot(const Exchange& exchange) const {
    const u32 rank = exchange.self.rank;
    Port& receivers =
        message_.sends ? port(exchange, message_.peer, rank) : port(exchange, rank, message_.peer);
    return reinterpret_cast<char*>(&receivers + 1) + slots_ % channels::depth * exchange.slot_bytes;
  }

  PEERLOOM_INLINE void give_up() { state_ = State::failed; }

  /// Has the host fill the next slot of a peer on another.
  PEERLOOM_INLINE bool post(const Exchange& exchange, channels::Envelope& envelope) const {
    Errand data{};
    data.to = slot(exchange);
    data.from = message_.data + offset_;
    data.bytes = bytes() - offset_ < exchange.slot_bytes ? bytes() - offset_ : exchange.slot_bytes;
    Errand notice = setting(&envelope.number, slots_ + 1);
    notice.to = reinterpret_cast<char*>(&envelope.count);
    notice.bytes = 2 * sizeof(u64);
    notice.payload[0] = message_.call[0];
    notice.payload[1] = message_.type;
    return (data.bytes == 0 || hand_over(exchange.self, data)) && hand_over(exchange.self, notice);
  }

  PEERLOOM_INLINE u64 bytes() const { return message_.call[0] * message_.element_bytes; }

  PEERLOOM_INLINE void take(const Exchange& exchange, u32 index) {
    message_ = index < exchange.first ? stash(exchange)[index] : exchange.messages[index - exchange.first];
    offset_ = u64{block_index()} * exchange.slot_bytes;
    address_ = message_.seen_at;
    offered_ = false;
    state_ = State::waiting;
  }

  /// The first lane has a slot of every message, even an empty one, and so finds every mismatch.
  PEERLOOM_INLINE void skip_finished(const Exchange& exchange) {
    while (offset_ != 0 && offset_ >= bytes()) {
      if (message_.next == 0) {
        state_ = State::done;
        return;
      }
      take(exchange, message_.next);
    }
  }

  PEERLOOM_INLINE State look_to_send(const Exchange& exchange) const {
    const u64 freed = load_acquire(&port(exchange, exchange.self.rank, message_.peer).freed);
    return slots_ - freed < (offered_ ? 1 : channels::depth) ? State::ready : State::waiting;
  }

  PEERLOOM_INLINE State look_to_receive(const Exchange& exchange) {
    const auto& envelope =
        port(exchange, exchange.self.rank, message_.peer).envelopes[slots_ % channels::depth];
    if (load_acquire(&envelope.number) != slots_ + 1) return State::waiting;
    address_ = envelope.address;
    if (envelope.count == message_.call[0] && envelope.type == message_.type) return State::ready;
    // Another lane may be reading what was sent for a later message, so only the first can tell what differs.
    return block_index() == 0 ? fail(exchange, Fault::mismatch, envelope.count, envelope.type)
                              : State::waiting;
  }

  Message message_;
  /// Of the lane's next bytes.
  u64 offset_;
  /// How many the lane has sent or received on this channel, ever.
  u64 slots_;
  /// Where the receiver reaches data that it fetches for itself.
  char* address_;
  State state_;
  /// A send has told its peer that address.
  bool offered_;
};

/// Asks `question` of each cursor, on the thread that keeps it, and tells the block whether any said yes.
template <class Question>
PEERLOOM_INLINE bool any_cursor(const Exchange& exchange, Cursor* cursors, Question&& question) {
  bool any = false;
  for (u32 i = thread_index(); i < exchange.heads; i += thread_count()) any |= question(cursors[i]);
  return block_any(any);
}

/// Returns whether all messages were moved.
PEERLOOM_INLINE bool move_messages(const Exchange& exchange, Cursor* cursors) {
  using State = Cursor::State;
  const auto goes_on = [&](Cursor& cursor) {
    cursor.advance(exchange);
    return cursor.state() != State::done;
  };
  const auto has_news = [&](Cursor& cursor) {
    const State state = cursor.look(exchange);
    return state == State::ready || state == State::failed;
  };
  const auto has_failed = [](Cursor& cursor) { return cursor.state() == State::failed; };
  const auto ready = [&] { return any_cursor(exchange, cursors, has_news); };
  const auto hopeless = [&](u64 since) {
    return any_cursor(exchange, cursors, [&](Cursor& cursor) { return cursor.is_hopeless(exchange, since); });
  };
  while (any_cursor(exchange, cursors, goes_on)) {
    if (!await(exchange.self, ready, hopeless) || any_cursor(exchange, cursors, has_failed)) return false;
#pragma unroll 1
    for (u32 i = 0; i < exchange.heads; ++i) cursors[i].copy(exchange);
    block_barrier();
  }
  return true;
}

PEERLOOM_KERNEL(most_threads) void run_exchange(PEERLOOM_PARAMETER Exchange exchange) {
  follow_previous_kernel();
  if (exchange.heads == 0) {
    for (u32 i = thread_index(); i < exchange.count; i += thread_count())
      Cursor::stash(exchange)[exchange.first + i] = exchange.messages[i];
    return;
  }
  Cursor* const cursors = block_storage<Cursor, channels::most>();
  for (u32 i = thread_index(); i < exchange.heads; i += thread_count()) cursors[i].open(exchange, i);

  // The host cannot rule out that a graph's replay runs beside another batch.
  u64* const running =
      reinterpret_cast<u64*>(exchange.memory[exchange.self.rank] + channels::running) + block_index();
  const bool last = thread_index() == thread_count() - 1;
  const bool failed = last && has_given_up(exchange.self);
  const bool overlaps = last && fetch_or(running, 1) != 0;
  if (overlaps)
    report(exchange.self,
           {Fault::overlap, -1, 0, {exchange.messages[0].call[0], exchange.messages[0].call[1]}, {}});

  if (!block_any(failed || overlaps)) move_messages(exchange, cursors);
  if (last) store_relaxed(running, 0);
}

}  // namespace peerloom::detail
