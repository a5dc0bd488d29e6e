#pragma once

// The handle alone, for host code that any C++ compiler builds. Kernels include peerloom/device/kernel.hpp.

#include "peerloom/device/detail/layout.hpp"

namespace peerloom::device {

using detail::u32;
using detail::u64;

/// What a kernel needs to reach a window on every rank. `Group::peers` makes it, and it is passed by value.
/// It is good while the window is held and the group is open.
///
/// `rank`, `size` and `bytes` are for the kernel to read. The rest is the library's.
struct Peers : detail::Identity {
  int size;
  /// Of the window.
  u64 bytes;

  char* local;
  /// By rank, in device memory: the window, and the flags of barriers.
  char* const* copies;
  u64* const* barriers;
  /// The first of `copies` again. Each acquire drops the table from a GPU's cache, and a signal would wait
  /// for it.
  static constexpr int near_ranks = 8;
  char* near_copies[near_ranks];
};

/// As `peerloom::Signal` and `peerloom::Compare`, whose header is too heavy for kernels.
enum class Signal : u32 { set, add };
enum class Compare : u32 { equal, not_equal, greater, greater_equal, less, less_equal };

/// 8 bytes of payload that say for themselves when they have arrived, and so need no signal and no fence.
struct alignas(16) Packet {
  u64 words[2];
};

/// How many barriers a group has.
inline constexpr u32 max_barriers = 1024;

}  // namespace peerloom::device
