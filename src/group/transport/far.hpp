#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace peerloom::group {

/// An address in the memory of a rank on another host. It travels as a pointer, which nothing can load from
/// but which takes offsets like any other, so executors compute it as they do a local peer's.
struct Far {
  static constexpr int offset_bits = 42;
  static constexpr int key_bits = 14;

  int owner = 0;
  /// Which of the owner's regions.
  std::uint32_t key = 0;
  std::uint64_t offset = 0;

  static Far of(const void* pointer) {
    const auto bits = std::bit_cast<std::uint64_t>(pointer);
    return {static_cast<int>(bits >> (offset_bits + key_bits) & 0x7f),
            static_cast<std::uint32_t>(bits >> offset_bits) % (1U << key_bits),
            bits % (std::uint64_t{1} << offset_bits)};
  }

  std::byte* pointer() const {
    const std::uint64_t rank = 0x80 | static_cast<std::uint64_t>(owner);
    return std::bit_cast<std::byte*>((rank << key_bits | key) << offset_bits | offset);
  }
};

}  // namespace peerloom::group
