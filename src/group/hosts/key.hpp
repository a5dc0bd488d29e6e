#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace peerloom::group {

/// 256 bits that only a job's ranks know, or what is derived from them.
struct Key {
  std::array<std::uint64_t, 4> words{};

  /// HMAC-SHA256. Throws `Unavailable` if libcrypto cannot be loaded.
  static Key hmac(std::string_view secret, std::string_view message);
  /// Shows nothing of this key, so it also serves as proof of knowing it.
  Key derive(std::string_view purpose, std::string_view data = {}) const;
  /// Takes the same time wherever the two differ.
  bool matches(const Key& other) const;
};

using Nonce = std::array<std::uint64_t, 2>;
Nonce make_nonce();

}  // namespace peerloom::group
