#pragma once

// The kernel behind put, get, signal and wait_signal.

#include "peerloom/device/detail/wait.hpp"

namespace peerloom::device {

PEERLOOM_INLINE void copy_bytes(const Transfer& transfer) {
  constexpr u64 piece = Transfer::piece;
  for (u64 offset = block_index() * piece; offset < transfer.bytes; offset += block_count() * piece) {
    const u64 left = transfer.bytes - offset;
    copy_bytes(transfer.to + offset, transfer.from + offset, static_cast<u32>(left < piece ? left : piece));
  }
}

PEERLOOM_INLINE void wait_signal(const Transfer& transfer) {
  const Identity& self = transfer.self;
  const auto ready = [&] {
    const u64 word = load_acquire(transfer.word);  // Pairs with the releases in `run_transfer`.
    const u32 outcome = word < transfer.value    ? Transfer::less
                        : word == transfer.value ? Transfer::equal
                                                 : Transfer::greater;
    return (outcome & transfer.accepted) != 0;
  };
  const bool came = await(self, ready, [&](u64 since) {
    if (has_failed(self)) return true;
    const u64 peers = ~0ULL >> (most_ranks - self.ranks) & ~(1ULL << self.rank);
    const bool abandoned = peers != 0 && load_acquire(&self.mailbox->left) == peers && !ready();
    if (!abandoned && !is_overdue(self, since)) return false;
    report(self, {abandoned ? Fault::signal_abandoned : Fault::signal_timeout,
                  -1,
                  0,
                  {transfer.compare, transfer.value},
                  {}});
    return true;
  });
  if (!came) stop_later_calls(self);
}

/// A launch that signals has one block.
PEERLOOM_KERNEL(most_threads) void run_transfer(PEERLOOM_PARAMETER Transfer transfer) {
  // What follows a wait that gave up must not pass its data on as good.
  u64* given_up = arena_word(transfer.self, arena::fault_claim);
  if (block_any(load_relaxed(given_up) != 0)) return;
  copy_bytes(transfer);
  block_barrier();
  if (thread_index() != 0) return;
  if (transfer.action == Transfer::set) store_release(transfer.word, transfer.value);
  if (transfer.action == Transfer::add) add_release(transfer.word, transfer.value);
  if (transfer.action == Transfer::wait) wait_signal(transfer);
}

}  // namespace peerloom::device
