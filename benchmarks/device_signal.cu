// The kernels of device_signal.cpp: two ranks bounce a counter, once through the device API and once by hand.

#ifdef SYCL_LANGUAGE_VERSION
#include <sycl/atomic_ref.hpp>
#endif

#include "peerloom/device/kernel.hpp"

using namespace peerloom::device;

PEERLOOM_ENTRY void with_api(Peers peers, u64* own, u64* /*theirs*/, u64 first, u64 last) {
  const int other = 1 - peers.rank;
  for (u64 turn = first; turn <= last; ++turn) {
    if (peers.rank == 0) signal(peers, own, Signal::set, turn, other);
    if (!wait_signal(peers, own, Compare::greater_equal, turn)) return;
    if (peers.rank == 1) signal(peers, own, Signal::set, turn, other);
  }
}

#ifdef SYCL_LANGUAGE_VERSION
using Atomic = sycl::atomic_ref<u64, sycl::memory_order::acq_rel, sycl::memory_scope::system,
                                sycl::access::address_space::global_space>;
PEERLOOM_INLINE void release(u64* word, u64 value) { Atomic(*word).store(value); }
PEERLOOM_INLINE u64 acquire(u64* word) { return Atomic(*word).load(); }
#else
PEERLOOM_INLINE void release(u64* word, u64 value) {
  asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}
PEERLOOM_INLINE u64 acquire(u64* word) {
  u64 value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}
#endif

/// The floor. It checks nothing, and would wait for ever.
PEERLOOM_ENTRY void bare(Peers peers, u64* own, u64* theirs, u64 first, u64 last) {
  for (u64 turn = first; turn <= last; ++turn) {
    if (peers.rank == 0) release(theirs, turn);
    while (acquire(own) < turn) {
    }
    if (peers.rank == 1) release(theirs, turn);
  }
}
