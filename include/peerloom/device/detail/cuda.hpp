#pragma once

// The primitives that each backend provides. All PTX is in this file, but that of tensor cores.
// Every ordered access is at system scope, since a peer may be on another GPU.

#include "peerloom/device/detail/layout.hpp"

/// Two blocks fit on a multiprocessor, so that two groups can share one.
#define PEERLOOM_KERNEL(threads) extern "C" __global__ __launch_bounds__(threads, 2)
#define PEERLOOM_ENTRY __global__
#define PEERLOOM_PARAMETER const __grid_constant__
#define PEERLOOM_INLINE __device__ __forceinline__
#ifndef PEERLOOM_COLD
#define PEERLOOM_COLD inline __device__ __noinline__
#endif

namespace peerloom::detail {

struct alignas(16) Vector {
  u64 low;
  u64 high;
};

/// Whether every block has one thread, which then does in turn what a block's threads would do side by side.
inline constexpr bool lone_thread = false;

PEERLOOM_INLINE u32 thread_index() { return threadIdx.x; }
/// The same, but what is worked out from it stays where it is written. Hoisted out of a loop, it would take
/// registers throughout.
PEERLOOM_INLINE u32 fresh_thread_index() {
  u32 index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}
PEERLOOM_INLINE u32 thread_count() { return blockDim.x; }
PEERLOOM_INLINE u32 block_index() { return blockIdx.x; }
PEERLOOM_INLINE u32 block_count() { return gridDim.x; }

PEERLOOM_INLINE u32 along(int axis, dim3 all) { return axis == 0 ? all.x : axis == 1 ? all.y : all.z; }
PEERLOOM_INLINE u32 thread_index(int axis) { return along(axis, threadIdx); }
PEERLOOM_INLINE u32 thread_count(int axis) { return along(axis, blockDim); }
PEERLOOM_INLINE u32 block_index(int axis) { return along(axis, blockIdx); }
PEERLOOM_INLINE u32 block_count(int axis) { return along(axis, gridDim); }

PEERLOOM_INLINE void block_barrier() { __syncthreads(); }
/// A barrier that also says whether `mine` is true in any thread.
PEERLOOM_INLINE bool block_any(bool mine) { return __syncthreads_or(mine) != 0; }

/// `Count` values that the threads of a block share.
template <class T, int Count>
PEERLOOM_INLINE T* block_storage() {
  __shared__ T storage[Count];
  return storage;
}

/// What the launch has asked for, aligned to 16 bytes.
template <class T>
PEERLOOM_INLINE T* dynamic_storage() {
  extern __shared__ Vector peerloom_dynamic_storage[];
  return reinterpret_cast<T*>(peerloom_dynamic_storage);
}

/// Neither shared memory nor a thread's own, and so fit for `load` and `store`.
PEERLOOM_INLINE bool is_global(const void* at) { return __isGlobal(at) != 0; }

/// From a table that no kernel writes.
template <class T>
PEERLOOM_INLINE T* load_constant(T* const* at) {
  return reinterpret_cast<T*>(__ldg(reinterpret_cast<const u64*>(at)));
}

/// Comes between two polls of a wait, and says whether it is time to look at the mailbox. That crosses the
/// bus to the host, so it is done about twice a millisecond.
PEERLOOM_INLINE bool relax(u32 spins) { return spins % 2048 == 0; }

/// For a wait that is in no hurry, and should leave the issue slots and the cache to others.
PEERLOOM_INLINE void nap() { __nanosleep(128); }

PEERLOOM_INLINE u64 now_ns(const Identity& /*self*/) {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// A kernel that calls the first before it touches memory may be started while the one before it in its stream
// is ending. With the second, a block lets the next kernel be started so.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
PEERLOOM_INLINE void follow_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
PEERLOOM_INLINE void admit_next_kernel() { asm volatile("griddepcontrol.launch_dependents;"); }
#else
PEERLOOM_INLINE void follow_previous_kernel() {}
PEERLOOM_INLINE void admit_next_kernel() {}
#endif

PEERLOOM_INLINE void fence() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

PEERLOOM_INLINE u64 load_relaxed(const u64* at) {
  u64 value;
  asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}

PEERLOOM_INLINE u32 load_relaxed(const u32* at) {
  u32 value;
  asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}

PEERLOOM_INLINE u64 load_acquire(const u64* at) {
  u64 value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}

PEERLOOM_INLINE void store_relaxed(u64* at, u64 value) {
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

PEERLOOM_INLINE void store_release(u64* at, u64 value) {
  asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

PEERLOOM_INLINE void add_release(u64* at, u64 value) {
  asm volatile("red.release.sys.global.add.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

// Relaxed, for a `u32` or a `u64`. Both return the old value.
template <class Bits>
PEERLOOM_INLINE Bits system_add(Bits* at, Bits value) {
  return atomicAdd_system(at, value);
}
template <class Bits>
PEERLOOM_INLINE Bits system_compare_exchange(Bits* at, Bits expected, Bits desired) {
  return atomicCAS_system(at, expected, desired);
}

// For words that only this rank's own kernels touch.
PEERLOOM_INLINE u64 fetch_or(u64* at, u64 bits) { return atomicOr(at, bits); }
PEERLOOM_INLINE u64 fetch_add(u64* at, u64 value) { return atomicAdd(at, value); }
/// It releases and acquires too.
PEERLOOM_INLINE u64 fetch_add_ordered(u64* at, u64 value) {
  u64 old;
  asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], %2;" : "=l"(old) : "l"(at), "l"(value) : "memory");
  return old;
}

/// Each 8-byte half is atomic; the two together need not be.
PEERLOOM_INLINE Vector load_relaxed(const Vector* at) {
  Vector value;
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(value.low), "=l"(value.high)
               : "l"(at)
               : "memory");
  return value;
}

PEERLOOM_INLINE void store_relaxed(Vector* at, Vector value) {
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(value.low), "l"(value.high)
               : "memory");
}

/// An ordinary access.
template <class Unit>
PEERLOOM_INLINE Unit load(const char* at) {
  __builtin_assume(__isGlobal(at));
  return *reinterpret_cast<const Unit*>(at);
}

template <>
PEERLOOM_INLINE Vector load<Vector>(const char* at) {
  Vector value;
  asm volatile("ld.global.v2.u64 {%0, %1}, [%2];" : "=l"(value.low), "=l"(value.high) : "l"(at) : "memory");
  return value;
}

template <class Unit>
PEERLOOM_INLINE void store(char* at, Unit value) {
  __builtin_assume(__isGlobal(at));
  *reinterpret_cast<Unit*>(at) = value;
}

PEERLOOM_INLINE void store(char* at, Vector value) {
  asm volatile("st.global.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(value.low), "l"(value.high) : "memory");
}

// For data that the cache should give up first.

PEERLOOM_INLINE Vector load_passing(const char* at) {
  Vector value;
  asm volatile("ld.global.cs.v2.u64 {%0, %1}, [%2];"
               : "=l"(value.low), "=l"(value.high)
               : "l"(at)
               : "memory");
  return value;
}

PEERLOOM_INLINE void store_passing(char* at, Vector value) {
  asm volatile("st.global.cs.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(value.low), "l"(value.high) : "memory");
}

/// Either place may be a part of an object of another type.
template <class T>
PEERLOOM_INLINE void copy_bits(T* to, const T* from) {
  memcpy(to, from, sizeof(T));
}

template <class To, class From>
PEERLOOM_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

PEERLOOM_INLINE float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

/// Rounds to nearest even.
PEERLOOM_INLINE unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
/// Optional, like the conversions of 8-bit floats below.
#define PEERLOOM_ROUNDS_PAIRS

/// To nearest even, as bfloat16 or as float16.
template <bool Brain>
PEERLOOM_INLINE u32 round_pair(float low, float high) {
  u32 pair;
  if constexpr (Brain) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}
#endif

// Products that no compiler flag lets fuse with a sum, since they name their rounding.
PEERLOOM_INLINE float unfused_product(float a, float b) { return __fmul_rn(a, b); }
PEERLOOM_INLINE double unfused_product(double a, double b) { return __dmul_rn(a, b); }

PEERLOOM_INLINE float square_root(float x) { return sqrtf(x); }
PEERLOOM_INLINE float exponential(float x) { return expf(x); }
PEERLOOM_INLINE float error_function(float x) { return erff(x); }
PEERLOOM_INLINE float hyperbolic_tangent(float x) { return tanhf(x); }

/// A thread's row of floats.
template <int Count>
struct Floats {
  float values[Count];

  PEERLOOM_INLINE float operator[](int i) const { return values[i]; }
};

template <int Count>
PEERLOOM_INLINE void multiply_add(Floats<Count>& sums, float a, const Floats<Count>& b) {
#pragma unroll
  for (int i = 0; i < Count; ++i) sums.values[i] = fmaf(a, b[i], sums[i]);
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
/// Optional: a backend without these two gets portable code.
#define PEERLOOM_CONVERTS_FLOAT8

PEERLOOM_INLINE float e4m3_to_float(unsigned char bits) {
  u32 halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<unsigned short>(bits)));
  return half_to_float(static_cast<unsigned short>(halves));
}

/// Rounds to nearest even. Whatever is too large, infinity included, becomes the largest finite value.
template <int ExponentBits>
PEERLOOM_INLINE unsigned char float_to_float8(float value) {
  unsigned short pair;
  if constexpr (ExponentBits == 4) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  }
  return static_cast<unsigned char>(pair);
}
#endif

}  // namespace peerloom::detail
