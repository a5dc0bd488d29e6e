#pragma once

// The kernel behind put, get, signal and wait_signal.

#include "peerloom/device/detail/errand.hpp"
#include "peerloom/device/kernel.hpp"

namespace peerloom::detail {

PEERLOOM_INLINE void copy_bytes(const Transfer& transfer) {
  constexpr u64 piece = Transfer::piece;
  for (u64 offset = block_index() * piece; offset < transfer.bytes; offset += block_count() * piece) {
    const u64 left = transfer.bytes - offset;
    copy_bytes(transfer.to + offset, transfer.from + offset, static_cast<u32>(left < piece ? left : piece));
  }
}

PEERLOOM_INLINE void transfer_far(const Transfer& transfer) {
  Errand errand = setting(transfer.word, transfer.value);
  errand.to = transfer.to;
  errand.from = transfer.from;
  errand.bytes = transfer.bytes;
  errand.adds = transfer.action == Transfer::add;
  errand.fetches = transfer.far == Transfer::source;
  errand.confirmed = true;
  hand_over(transfer.self, errand);
}

/// A launch that signals has one block.
PEERLOOM_KERNEL(most_threads) void run_transfer(PEERLOOM_PARAMETER Transfer transfer) {
  follow_previous_kernel();
  // What follows a wait that gave up must not pass its data on as good.
  if (block_any(has_given_up(transfer.self))) return;
  if (transfer.far != Transfer::neither) {
    if (thread_index() == 0) transfer_far(transfer);
    return;
  }
  copy_bytes(transfer);
  block_barrier();
  if (thread_index() != 0) return;
  if (transfer.action == Transfer::set) device::signal(transfer.word, Signal::set, transfer.value);
  if (transfer.action == Transfer::add) device::signal(transfer.word, Signal::add, transfer.value);
  if (transfer.action == Transfer::wait)
    static_cast<void>(device::wait_signal(transfer.self, transfer.word,
                                          static_cast<Compare>(transfer.compare), transfer.value));
}

}  // namespace peerloom::detail
