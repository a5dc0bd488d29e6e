#pragma once

// The PTX of tensor cores, and of what feeds Hopper's: bulk copies, and barriers that count bytes. Places in
// shared memory are given as their 32-bit addresses.

#include "peerloom/device/detail/gemm_tile.hpp"

namespace peerloom::detail::gemm {

PEERLOOM_INLINE u32 to_tf32(u32 bits) {
  u32 rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(bit_cast<float>(bits)));
  return rounded;
}

/// A warp adds to 16 x 8 sums, from factors that are 32 bytes deep.
template <class Element>
PEERLOOM_INLINE void warp_multiply(float (&d)[4], const u32 (&a)[4], const u32 (&b)[2]) {
#define PEERLOOM_MMA(shape, type)                                            \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (sizeof(typename Element::Bits) == 4) {
    PEERLOOM_MMA("m16n8k8", "tf32");
  } else if constexpr (is_bfloat16<Element>) {
    PEERLOOM_MMA("m16n8k16", "bf16");
  } else {
    PEERLOOM_MMA("m16n8k16", "f16");
  }
#undef PEERLOOM_MMA
}

namespace hopper {

PEERLOOM_INLINE u32 shared_address(const void* at) { return static_cast<u32>(__cvta_generic_to_shared(at)); }
PEERLOOM_INLINE void warp_barrier() { __syncwarp(); }
PEERLOOM_INLINE u32 lane() { return thread_index() % warp_threads; }
PEERLOOM_INLINE u32 from_first_lane(u32 value) { return __shfl_sync(~0U, value, 0); }
/// True in one lane of a whole warp. Only so does the compiler know it is one, and issue bulk copies quickly.
PEERLOOM_INLINE bool is_elected() {
  u32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}
/// How many lanes say yes before one says no.
PEERLOOM_INLINE u32 leading_votes(bool yes) { return __clz(__brev(~__ballot_sync(~0U, yes))); }
PEERLOOM_INLINE void cluster_barrier() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

template <int Count>
PEERLOOM_INLINE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
PEERLOOM_INLINE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

/// An `mbarrier`. A phase ends with its arrivals, and the bytes that they have announced.
struct Barrier {
  u32 address;

  PEERLOOM_INLINE void start(u32 arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  /// After `start`, and before the cluster's barrier that lets others use it.
  static PEERLOOM_INLINE void publish() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

  PEERLOOM_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  PEERLOOM_INLINE void arrive_expecting(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  /// At its twin in a block of the cluster.
  PEERLOOM_INLINE void arrive_in(u32 block) const {
    asm volatile(
        "{.reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;\n"
        "mbarrier.arrive.shared::cluster.b64 _, [there];}" ::"r"(address),
        "r"(block)
        : "memory");
  }
  /// Until the phase of that parity has ended. On a new barrier, an odd one has.
  PEERLOOM_INLINE void wait(u32 parity) const {
    for (u32 ended = 0; ended == 0;) {
      asm volatile(
          "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
          : "=r"(ended)
          : "r"(address), "r"(parity)
          : "memory");
    }
  }
};

/// Where a box starts, innermost axis first.
struct Coordinates {
  u32 x;
  u32 y;
  u32 z;
};

/// To the same place, and barrier, in the cluster's first `Blocks` blocks. What lies outside comes as zeros.
template <u32 Blocks>
PEERLOOM_INLINE void load_box(u32 to, const TensorMap& map, Coordinates at, Barrier filled) {
  if constexpr (Blocks == 1) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
        "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(filled.address)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
        "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(filled.address),
        "h"(static_cast<unsigned short>((1 << Blocks) - 1))
        : "memory");
  }
}

/// Into the L2 cache.
PEERLOOM_INLINE void prefetch_box(const TensorMap& map, Coordinates at) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map), "r"(at.x),
               "r"(at.y), "r"(at.z));
}

PEERLOOM_INLINE void store_word(u32 to, u32 word) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(to), "r"(word) : "memory");
}
PEERLOOM_INLINE u32 load_word(u32 from) {
  u32 word;
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(from) : "memory");
  return word;
}
PEERLOOM_INLINE Vector load_vector(u32 from) {
  Vector vector;
  asm volatile("ld.shared.v2.u64 {%0, %1}, [%2];"
               : "=l"(vector.low), "=l"(vector.high)
               : "r"(from)
               : "memory");
  return vector;
}

// For a word that one block of a cluster tells another. They order nothing else.
PEERLOOM_INLINE void tell_word(u32 block, u32 to, u32 word) {
  asm volatile(
      "{.reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;\n"
      "st.relaxed.cluster.shared::cluster.u32 [there], %2;}" ::"r"(to),
      "r"(block), "r"(word)
      : "memory");
}
PEERLOOM_INLINE u32 hear_word(u32 from) {
  u32 word;
  asm volatile("ld.relaxed.cluster.shared::cta.u32 %0, [%1];" : "=r"(word) : "r"(from) : "memory");
  return word;
}

/// Between learning of stores to global memory and a bulk copy of them.
PEERLOOM_INLINE void fence_for_bulk_load() { asm volatile("fence.proxy.async.global;" ::: "memory"); }
/// Between a thread's stores to shared memory and a bulk copy of them.
PEERLOOM_INLINE void fence_for_bulk_copy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// What lies outside is left out.
PEERLOOM_INLINE void store_box(const TensorMap& map, Coordinates at, u32 from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];\n"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(at.x), "r"(at.y), "r"(at.z), "r"(from)
      : "memory");
}
/// Until all but so many of this thread's stores have read their boxes.
template <int Pending>
PEERLOOM_INLINE void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

/// Describes step `step`, 16 elements deep, of boxes that follow each other and are swizzled by 128 bytes.
template <bool Deep>
PEERLOOM_INLINE u64 descriptor(u32 boxes, u32 step) {
  constexpr u64 line_bytes = box * 2;
  constexpr u64 to_next_box = Deep ? 16 : box_bytes;  // Unused where lines run along the depth.
  const u32 start = boxes + step * 16 * (Deep ? 2 : u32{line_bytes});
  return (start & 0x3ffff) / 16 | to_next_box / 16 << 16 | 8 * line_bytes / 16 << 32 | 1ULL << 62;
}

PEERLOOM_INLINE void begin_multiplies() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
PEERLOOM_INLINE void commit_multiplies() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
PEERLOOM_INLINE void await_multiplies() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
/// Keeps the compiler from using sums across one of those.
template <u32 Count>
PEERLOOM_INLINE void pin(float (&sums)[Count]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// The instruction names each of its sums. The other operands come first, so that their numbers are fixed.
// clang-format off
#define PEERLOOM_NAMES_64 "%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34"
#define PEERLOOM_NAMES_128 PEERLOOM_NAMES_64 ",%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65,%66"
#define PEERLOOM_NAMES_192 PEERLOOM_NAMES_128 ",%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98"
#define PEERLOOM_NAMES_256 PEERLOOM_NAMES_192 ",%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129,%130"
#define PEERLOOM_8(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define PEERLOOM_32(i) PEERLOOM_8(i), PEERLOOM_8(i + 8), PEERLOOM_8(i + 16), PEERLOOM_8(i + 24)
#define PEERLOOM_SUMS_64 PEERLOOM_32(0)
#define PEERLOOM_SUMS_128 PEERLOOM_SUMS_64, PEERLOOM_32(32)
#define PEERLOOM_SUMS_192 PEERLOOM_SUMS_128, PEERLOOM_32(64)
#define PEERLOOM_SUMS_256 PEERLOOM_SUMS_192, PEERLOOM_32(96)
#define PEERLOOM_WGMMA_OF(n, type, flips) \
  asm volatile("{.reg .pred adds; setp.ne.u32 adds, %2, 0;\n" \
               "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" PEERLOOM_NAMES_##n "}, %0, %1, adds, 1, 1, " flips ";}" \
               : "+l"(a), "+l"(b), "+r"(adds), PEERLOOM_SUMS_##n : "n"(DeepA ? 0 : 1), "n"(DeepB ? 0 : 1))
#define PEERLOOM_WGMMA(n, flips) \
  if constexpr (2 * Count == n && is_bfloat16<Element>) PEERLOOM_WGMMA_OF(n, "bf16", flips); \
  if constexpr (2 * Count == n && !is_bfloat16<Element>) PEERLOOM_WGMMA_OF(n, "f16", flips)
// clang-format on

/// Four warps start on 64 x (2 * Count) sums, from one step of each factor. Unless `adds`, they start at
/// zero.
template <class Element, bool DeepA, bool DeepB, u32 Count>
PEERLOOM_INLINE void group_multiply(float (&d)[Count], u64 a, u64 b, u32 adds) {
  PEERLOOM_WGMMA(64, "%35, %36");
  PEERLOOM_WGMMA(128, "%67, %68");
  PEERLOOM_WGMMA(192, "%99, %100");
  PEERLOOM_WGMMA(256, "%131, %132");
}

}  // namespace hopper

}  // namespace peerloom::detail::gemm
