#pragma once

// How a kernel reaches another host: it hands an errand to a thread of its own host, through a bounded queue.

#include "peerloom/device/detail/wait.hpp"

namespace peerloom::detail {

/// For one thread. Errands are run in the order in which they are handed over, and see what the thread saw.
/// It waits for room in the queue, and for an errand that moves device memory to be done with it.
/// Returns false if the group has failed; the host times the network out.
PEERLOOM_COLD bool hand_over(const Identity& self, const Errand& errand) {
  Errands& queue = self.mailbox->errands;
  const auto reaches = [&](u64 number) {
    // Pairs with the store in the host's `Relay::run`.
    return await(
        self, [&] { return load_acquire(&queue.done) >= number; }, [&](u64) { return has_failed(self); });
  };
  const u64 ticket = fetch_add(arena_word(self, arena::errand_count), 1);
  if (ticket >= Errands::capacity && !reaches(ticket + 1 - Errands::capacity)) return false;
  Errands::Slot& slot = queue.slots[ticket % Errands::capacity];
  slot.errand = errand;
  store_release(&slot.number, ticket + 1);  // Pairs with the load in `Relay::run`.
  const bool awaited = errand.from != nullptr || errand.confirmed;
  return !awaited || reaches(ticket + 1);
}

/// An errand that only sets a word.
PEERLOOM_INLINE Errand setting(u64* word, u64 value) {
  Errand errand{};
  errand.word = word;
  errand.value = value;
  return errand;
}

}  // namespace peerloom::detail
