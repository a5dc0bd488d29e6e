#pragma once

// The primitives for SYCL, as `cuda.hpp` has them. They use the SPIR-V built-ins that DPC++ declares, since
// <sycl/sycl.hpp> would take twenty times as long to compile as a kernel does.
//
// PEERLOOM_SYCL_CPU says that the code is for the CPU device, where a wait can give up its core.
// PEERLOOM_LONE_THREAD says that every block has one thread, which then needs no barrier.

#include "peerloom/device/detail/layout.hpp"

#ifdef PEERLOOM_LONE_THREAD
// Sub-groups of one keep the CPU's runtime from making a second copy of the kernel for eight threads at once.
#define PEERLOOM_SYCL_KERNEL \
  [[__sycl_detail__::add_ir_attributes_function("sycl-nd-range-kernel", "sycl-sub-group-size", 3, 1)]]
#else
#define PEERLOOM_SYCL_KERNEL [[__sycl_detail__::add_ir_attributes_function("sycl-nd-range-kernel", 3)]]
#endif

#define PEERLOOM_PARAMETER const
#define PEERLOOM_INLINE inline __attribute__((always_inline))
#define PEERLOOM_COLD inline __attribute__((noinline))

// A user's icpx also compiles this for the host, which has no built-ins and never runs it.
#ifdef __SYCL_DEVICE_ONLY__
#define PEERLOOM_KERNEL(threads) extern "C" PEERLOOM_SYCL_KERNEL
#define PEERLOOM_ENTRY PEERLOOM_SYCL_KERNEL
#define PEERLOOM_ON_DEVICE(...) __VA_ARGS__
#define PEERLOOM_GLOBAL __attribute__((opencl_global))
#define PEERLOOM_PER_BLOCK [[__sycl_detail__::wg_scope]]

// Under names of our own, since <sycl/sycl.hpp> declares variables under theirs.
__attribute__((sycl_device)) unsigned long peerloom_thread_index(int) asm(
    "_Z32__spirv_BuiltInLocalInvocationIdi");
__attribute__((sycl_device)) unsigned long peerloom_thread_count(int) asm(
    "_Z28__spirv_BuiltInWorkgroupSizei");
__attribute__((sycl_device)) unsigned long peerloom_block_index(int) asm("_Z26__spirv_BuiltInWorkgroupIdi");
__attribute__((sycl_device)) unsigned long peerloom_block_count(int) asm("_Z28__spirv_BuiltInNumWorkgroupsi");
extern "C" __attribute__((sycl_device)) __attribute__((opencl_local)) unsigned char*
__sycl_dynamicLocalMemoryPlaceholder();
#else
#define PEERLOOM_KERNEL(threads) extern "C"
#define PEERLOOM_ENTRY
#define PEERLOOM_ON_DEVICE(...) __builtin_trap()
#define PEERLOOM_GLOBAL
#define PEERLOOM_PER_BLOCK
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wunused-parameter"
#endif

namespace peerloom::detail {

namespace spirv {

enum Scope : int { system = 0, device = 1, block = 2 };
/// An order, and the memory that it applies to: global and local.
enum Semantics : int { relaxed = 0, acquire = 0x302, release = 0x304, acquire_release = 0x308 };
inline constexpr int global_storage = 5;

/// A C-style cast is the only one that changes an address space.
PEERLOOM_INLINE PEERLOOM_GLOBAL unsigned long* word(const u64* at) {
  return (PEERLOOM_GLOBAL unsigned long*)at;
}

PEERLOOM_INLINE PEERLOOM_GLOBAL u32* word(const u32* at) { return (PEERLOOM_GLOBAL u32*)at; }

template <class T, int Count>
struct PEERLOOM_PER_BLOCK BlockStorage {
  alignas(T) unsigned char bytes[sizeof(T) * Count];
};

}  // namespace spirv

struct alignas(16) Vector {
  u64 low;
  u64 high;
};

#ifdef PEERLOOM_LONE_THREAD
inline constexpr bool lone_thread = true;

PEERLOOM_INLINE u32 thread_index() { return 0; }
PEERLOOM_INLINE u32 thread_count() { return 1; }
PEERLOOM_INLINE void block_barrier() {}
PEERLOOM_INLINE bool block_any(bool mine) { return mine; }
#else
inline constexpr bool lone_thread = false;

PEERLOOM_INLINE u32 thread_index() { PEERLOOM_ON_DEVICE(return peerloom_thread_index(0)); }
PEERLOOM_INLINE u32 thread_count() { PEERLOOM_ON_DEVICE(return peerloom_thread_count(0)); }
PEERLOOM_INLINE void block_barrier() {
  PEERLOOM_ON_DEVICE(__spirv_ControlBarrier(spirv::block, spirv::block, spirv::acquire_release));
}
PEERLOOM_INLINE bool block_any(bool mine) {
  block_barrier();  // The vote alone would order no memory.
  PEERLOOM_ON_DEVICE(return __spirv_GroupAny(spirv::block, mine));
}
#endif

PEERLOOM_INLINE u32 fresh_thread_index() { return thread_index(); }
PEERLOOM_INLINE u32 block_index() { PEERLOOM_ON_DEVICE(return peerloom_block_index(0)); }
PEERLOOM_INLINE u32 block_count() { PEERLOOM_ON_DEVICE(return peerloom_block_count(0)); }

PEERLOOM_INLINE u32 thread_index(int axis) { PEERLOOM_ON_DEVICE(return peerloom_thread_index(axis)); }
PEERLOOM_INLINE u32 thread_count(int axis) { PEERLOOM_ON_DEVICE(return peerloom_thread_count(axis)); }
PEERLOOM_INLINE u32 block_index(int axis) { PEERLOOM_ON_DEVICE(return peerloom_block_index(axis)); }
PEERLOOM_INLINE u32 block_count(int axis) { PEERLOOM_ON_DEVICE(return peerloom_block_count(axis)); }

template <class T>
PEERLOOM_INLINE T* dynamic_storage() {
  PEERLOOM_ON_DEVICE(return (T*)__sycl_dynamicLocalMemoryPlaceholder());
}

PEERLOOM_INLINE bool is_global(const void* at) {
  PEERLOOM_ON_DEVICE(return __spirv_GenericCastToPtrExplicit_ToGlobal(at, spirv::global_storage) != nullptr);
}

template <class T>
PEERLOOM_INLINE T* load_constant(T* const* at) {
  return *at;
}

template <class T, int Count>
PEERLOOM_INLINE T* block_storage() {
  static spirv::BlockStorage<T, Count> storage;
  return reinterpret_cast<T*>(storage.bytes);
}

PEERLOOM_INLINE void follow_previous_kernel() {}
PEERLOOM_INLINE void admit_next_kernel() {}
PEERLOOM_INLINE void nap() {}

PEERLOOM_INLINE void fence() {
  PEERLOOM_ON_DEVICE(__spirv_MemoryBarrier(spirv::system, spirv::acquire_release));
}

PEERLOOM_INLINE u64 load_relaxed(const u64* at) {
  PEERLOOM_ON_DEVICE(return __spirv_AtomicLoad(spirv::word(at), spirv::system, spirv::relaxed));
}

PEERLOOM_INLINE u32 load_relaxed(const u32* at) {
  PEERLOOM_ON_DEVICE(return __spirv_AtomicLoad(spirv::word(at), spirv::system, spirv::relaxed));
}

PEERLOOM_INLINE u64 load_acquire(const u64* at) {
  PEERLOOM_ON_DEVICE(return __spirv_AtomicLoad(spirv::word(at), spirv::system, spirv::acquire));
}

PEERLOOM_INLINE void store_relaxed(u64* at, u64 value) {
  PEERLOOM_ON_DEVICE(__spirv_AtomicStore(spirv::word(at), spirv::system, spirv::relaxed, value));
}

PEERLOOM_INLINE void store_release(u64* at, u64 value) {
  PEERLOOM_ON_DEVICE(__spirv_AtomicStore(spirv::word(at), spirv::system, spirv::release, value));
}

PEERLOOM_INLINE void add_release(u64* at, u64 value) {
  PEERLOOM_ON_DEVICE(__spirv_AtomicIAdd(spirv::word(at), spirv::system, spirv::release, value));
}

template <class Bits>
PEERLOOM_INLINE Bits system_add(Bits* at, Bits value) {
  PEERLOOM_ON_DEVICE(return __spirv_AtomicIAdd(spirv::word(at), spirv::system, spirv::relaxed, value));
}

template <class Bits>
PEERLOOM_INLINE Bits system_compare_exchange(Bits* at, Bits expected, Bits desired) {
  PEERLOOM_ON_DEVICE(return __spirv_AtomicCompareExchange(spirv::word(at), spirv::system, spirv::relaxed,
                                                          spirv::relaxed, desired, expected));
}

PEERLOOM_INLINE u64 fetch_or(u64* at, u64 bits) {
  PEERLOOM_ON_DEVICE(return __spirv_AtomicOr(spirv::word(at), spirv::device, spirv::relaxed, bits));
}

PEERLOOM_INLINE u64 fetch_add(u64* at, u64 value) {
  PEERLOOM_ON_DEVICE(return __spirv_AtomicIAdd(spirv::word(at), spirv::device, spirv::relaxed, value));
}

PEERLOOM_INLINE u64 fetch_add_ordered(u64* at, u64 value) {
  PEERLOOM_ON_DEVICE(
      return __spirv_AtomicIAdd(spirv::word(at), spirv::device, spirv::acquire_release, value));
}

PEERLOOM_INLINE Vector load_relaxed(const Vector* at) {
  return {load_relaxed(&at->low), load_relaxed(&at->high)};
}

PEERLOOM_INLINE void store_relaxed(Vector* at, Vector value) {
  store_relaxed(&at->low, value.low);
  store_relaxed(&at->high, value.high);
}

// Steps read as one type what others wrote as another, so these two may alias anything.

template <class Unit>
PEERLOOM_INLINE Unit load(const char* at) {
  Unit value;
  __builtin_memcpy(&value, (const PEERLOOM_GLOBAL Unit*)at, sizeof value);
  return value;
}

template <class Unit>
PEERLOOM_INLINE void store(char* at, Unit value) {
  __builtin_memcpy((PEERLOOM_GLOBAL Unit*)at, &value, sizeof value);
}

// SYCL has no portable way to tell a cache what to give up first.
PEERLOOM_INLINE Vector load_passing(const char* at) { return load<Vector>(at); }
PEERLOOM_INLINE void store_passing(char* at, Vector value) { store(at, value); }

/// Either place may be a part of an object of another type.
template <class T>
PEERLOOM_INLINE void copy_bits(T* to, const T* from) {
  __builtin_memcpy(to, from, sizeof(T));
}

template <class To, class From>
PEERLOOM_INLINE To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

PEERLOOM_INLINE float half_to_float(unsigned short bits) { return bit_cast<_Float16>(bits); }

PEERLOOM_INLINE unsigned short float_to_half(float value) {
  return bit_cast<unsigned short>(static_cast<_Float16>(value));
}

template <class Real>
PEERLOOM_INLINE Real unfused_product(Real a, Real b) {
#pragma clang fp contract(off)
  return a * b;
}

PEERLOOM_INLINE float square_root(float x) { PEERLOOM_ON_DEVICE(return __spirv_ocl_sqrt(x)); }
PEERLOOM_INLINE float exponential(float x) { PEERLOOM_ON_DEVICE(return __spirv_ocl_exp(x)); }
PEERLOOM_INLINE float error_function(float x) { PEERLOOM_ON_DEVICE(return __spirv_ocl_erf(x)); }
PEERLOOM_INLINE float hyperbolic_tangent(float x) { PEERLOOM_ON_DEVICE(return __spirv_ocl_tanh(x)); }

/// A vector, since the CPU's compiler makes none by itself.
template <int Count>
using Floats = float __attribute__((ext_vector_type(Count)));

template <class Row>
PEERLOOM_INLINE void multiply_add(Row& sums, float a, const Row& b) {
  PEERLOOM_ON_DEVICE(sums = __spirv_ocl_fma(Row(a), b, sums));
}

#if defined(PEERLOOM_SYCL_CPU) && defined(__SYCL_DEVICE_ONLY__)

// The CPU's runtime compiles SPIR-V to x86-64, assembly and all, so a kernel can call Linux. It knows no
// constraint but "r" and ignores a "memory" clobber, so each call keeps its `timespec` to itself, below the
// stack's red zone.

/// The peer may be waiting for this very core. So after some tens of microseconds a wait offers the core
/// (`sched_yield`), and after some hundreds it sleeps (`nanosleep`). Either may take a time slice, so a look
/// at the mailbox follows each.
PEERLOOM_INLINE bool relax(u32 spins) {
  if (spins < 1024) {
    asm volatile("pause");
    return false;
  }
  if (spins < 2048) {
    asm volatile("mov $24, %%eax; syscall" ::: "rax", "rcx", "r11");
  } else {
    asm volatile(
        "sub $144, %%rsp; movq $0, (%%rsp); movq $50000, 8(%%rsp);"
        "mov $35, %%eax; mov %%rsp, %%rdi; xor %%esi, %%esi; syscall; add $144, %%rsp" ::
            : "rax", "rdi", "rsi", "rcx", "r11", "cc");
  }
  return true;
}

/// `clock_gettime(CLOCK_MONOTONIC)`.
PEERLOOM_INLINE u64 now_ns(const Identity& /*self*/) {
  u64 time;
  asm volatile(
      "sub $144, %%rsp; mov $228, %%eax; mov $1, %%edi; mov %%rsp, %%rsi; syscall;"
      "imul $1000000000, (%%rsp), %0; add 8(%%rsp), %0; add $144, %%rsp"
      : "=r"(time)::"rax", "rdi", "rsi", "rcx", "r11", "cc");
  return time;
}

#else

PEERLOOM_INLINE bool relax(u32 spins) { return spins % 2048 == 0; }

/// SPIR-V has no clock that counts in any known unit, so the host keeps one.
PEERLOOM_INLINE u64 now_ns(const Identity& self) { return load_relaxed(&self.mailbox->clock_ns); }

#endif

}  // namespace peerloom::detail

#ifndef __SYCL_DEVICE_ONLY__
#pragma clang diagnostic pop
#endif
#undef PEERLOOM_ON_DEVICE
#undef PEERLOOM_GLOBAL
#undef PEERLOOM_PER_BLOCK
