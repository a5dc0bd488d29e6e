// PyTorch's signals: a word of a signal pad goes from 0 to 1 when it is put, and back when it is awaited.

#include "peerloom/device/kernel.hpp"

using namespace peerloom::device;

/// Thread i puts a signal to peer `first + i`, or awaits one from it, or both. A thread that runs out of time
/// writes which peer it was, and in which step, to `verdict` in the host's memory.
PEERLOOM_ENTRY void signal_pads(Peers peers, u32* pad, int channel, int first, int puts, int awaits,
                                u64 timeout_ns, u32* verdict) {
  const int peer = first + static_cast<int>(thread_index());
  const u64 start = peerloom::detail::now_ns(peers);
  const auto flip = [&](u32* word, int owner, u32 from, u32 step) {
    bool flipped = false;
    const bool ended = wait_until(peers, [&] {
      flipped = atomic_compare_exchange(peers, word, from, 1 - from, owner) == from;
      return flipped || (timeout_ns != 0 && peerloom::detail::now_ns(peers) - start > timeout_ns);
    });
    if (ended && !flipped) {
      *static_cast<volatile u32*>(verdict) =
          static_cast<u32>(channel) << 8 | static_cast<u32>(peer) << 2 | step;
      fence();
    }
    return flipped;
  };
  if (puts != 0 && awaits != 0 && peer == peers.rank) return;
  fence();  // Pairs with the one that ends the peer's `wait_until`.
  if (puts != 0 && !flip(pad + channel * peers.size + peers.rank, peer, 0, 1)) return;
  if (awaits != 0) flip(pad + channel * peers.size + peer, peers.rank, 1, 2);
}
