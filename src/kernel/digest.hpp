#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace peerloom::kernel {

/// 128 bits of XXH3. It tells apart what differs by accident, and is no defence against forgery.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  static Digest of(std::string_view bytes);
  /// Takes in one more part. Where parts end matters: "ab", "c" differs from "a", "bc".
  Digest& add(std::string_view part) { return add(of(part)); }
  Digest& add(const Digest& part);

  /// 32 digits.
  std::string hex() const;
  auto operator<=>(const Digest&) const = default;
};

}  // namespace peerloom::kernel
