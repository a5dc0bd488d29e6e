// The kernels of device_api_test.cpp. Between them they use all of the device API.

#include "peerloom/device/kernel.hpp"

using namespace peerloom::device;

// The library's private names are the user's to take.
struct Vector {};
struct Message {};
static_assert(sizeof(Vector) == sizeof(Message));

PEERLOOM_INLINE int next_of(const Peers& peers) { return (peers.rank + 1) % peers.size; }
PEERLOOM_INLINE bool is_first() { return thread_index(0) == 0 && thread_index(1) == 0; }

/// By `way`: put, get, block_put, block_get.
template <class T>
PEERLOOM_ENTRY void copy(Peers peers, T* to, const T* from, u64 count, int way) {
  if (way == 0 && is_first()) put(peers, to, from, count, next_of(peers));
  if (way == 1 && is_first()) get(peers, to, from, count, next_of(peers));
  if (way == 2) block_put(peers, to, from, count, next_of(peers));
  if (way == 3) block_get(peers, to, from, count, next_of(peers));
}

/// Every rank gives every rank two numbers: one from a variable, and one from shared memory.
/// The window has two signals, the total that was seen, and the numbers.
PEERLOOM_ENTRY void gather(Peers peers, unsigned long* window) {
  unsigned long* const shared = block_storage<unsigned long, 1>();
  unsigned long* const numbers = window + 3;
  const unsigned long own = peers.rank + 1;
  if (is_first()) *shared = 100 * own;
  for (int peer = 0; peer < peers.size; ++peer) {
    if (is_first()) put_signal(peers, numbers + 2 * peers.rank, &own, 1, window, Signal::add, 1, peer);
    block_put_signal(peers, numbers + 2 * peers.rank + 1, shared, 1, window + 1, Signal::add, 1, peer);
  }
  if (!block_wait_signal(peers, window + 1, Compare::equal, peers.size)) return;
  if (!is_first() || !wait_signal(peers, window, Compare::greater_equal, peers.size)) return;
  for (int i = 0; i < 2 * peers.size; ++i) window[2] += numbers[i];
}

/// Whether each comparison holds for a word that is less than, equal to and greater than the value.
PEERLOOM_ENTRY void compare(int* out) {
  for (u32 i = 0; i < 18; ++i)
    out[i] = peerloom::detail::holds((1ULL << 63) - 1 + i % 3, static_cast<Compare>(i / 3), 1ULL << 63);
}

/// Each thread of each rank works on rank 0's words.
PEERLOOM_ENTRY void contend(Peers peers, long long* wide, int* narrow, float* single, double* twice) {
  const int number = peers.rank * thread_count() + thread_index() + 1;
  const long long ticket = atomic_add(peers, wide, 1, 0);
  atomic_add(peers, wide + 1, -ticket, 0);
  atomic_add(peers, narrow, atomic_exchange(peers, narrow + 1, number, 0), 0);
  if (atomic_compare_exchange(peers, narrow + 2, 0, number, 0) == 0) atomic_add(peers, narrow + 3, 1, 0);
  atomic_update(
      peers, narrow + 4, [=](int old) { return old > number ? old : number; }, 0);
  atomic_add(peers, single, 0.5F, 0);
  atomic_add(peers, twice, 0.25, 0);
}

/// A number goes round the ranks by plain stores, a fence and an atomic.
PEERLOOM_ENTRY void relay(Peers peers, u32* window) {
  const auto passed = [&] { return atomic_load(peers, window, peers.rank) != 0; };
  if (peers.rank != 0 && !wait_until(peers, passed)) return;
  *peer_pointer(peers, window + 1, next_of(peers)) = peers.rank == 0 ? 1 : window[1] + 1;
  fence();
  atomic_exchange(peers, window, 1, next_of(peers));
  if (peers.rank == 0 && wait_until(peers, passed)) window[1] *= 10;
}

PEERLOOM_ENTRY void pass_packets(Peers peers, Packet* packets, short* to, const short* from, u64 count,
                                 u32 tag, bool by_block) {
  if (by_block) {
    block_put_packets(peers, packets, from, count, tag, next_of(peers));
    if (!block_wait_packets(peers, to, packets, count, tag)) return;
  } else if (is_first()) {
    put_packets(peers, packets, from, count, tag, next_of(peers));
    if (!wait_packets(peers, to, packets, count, tag)) return;
  }
}

/// In each round a block takes the next rank's word and adds one. All words stay equal only if barriers hold.
PEERLOOM_ENTRY void count_up(Peers peers, u64* words, int rounds) {
  u64* const word = words + block_index();
  const bool writes = thread_index() == thread_count() - 1;
  for (int round = 0; round < rounds; ++round) {
    const u64 seen = *peer_pointer(peers, word, next_of(peers));
    if (!barrier(peers)) return;
    if (writes) *word = seen + 1;
    if (!barrier(peers)) return;
  }
}

/// Waits for what never comes, and writes 1 once it has been told so.
PEERLOOM_ENTRY void wait_in_vain(Peers peers, u64* window, int way) {
  short value = 0;
  bool came = true;
  if (way == 0) came = block_wait_signal(peers, window + 1, Compare::equal, 7);
  if (way == 1) came = barrier(peers, 5);
  if (way == 2) came = block_wait_packets(peers, &value, reinterpret_cast<Packet*>(window + 2), 1, 9);
  if (way == 3) came = wait_until(peers, [] { return false; });
  if (!came && failed(peers)) window[0] = 1;
}

PEERLOOM_ENTRY void misuse(Peers peers, u64* window, int way) {
  const u64 ones[2] = {1, 1};
  u64 value = 0;
  const u64 last = peers.bytes / sizeof(u64) - 1;
  if (way == 0) put_signal(peers, window + last, ones, 2, window, Signal::set, 1, 0);
  if (way == 1) signal(peers, window - 1, Signal::set, 1, 0);
  if (way == 2) atomic_add(peers, window, 1, peers.size);
  if (way == 3 && barrier(peers, max_barriers)) window[0] = 1;
  if (way == 4 && wait_packets(peers, &value, reinterpret_cast<Packet*>(window), 1, 0)) window[0] = 1;
}
