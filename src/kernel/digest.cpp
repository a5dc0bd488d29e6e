#include "kernel/digest.hpp"

#include <fmt/core.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>

namespace peerloom::kernel {

Digest Digest::of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

Digest& Digest::add(const Digest& part) {
  const std::array words{low, high, part.low, part.high};
  const XXH128_hash_t hash = XXH3_128bits(words.data(), sizeof words);
  return *this = {hash.low64, hash.high64};
}

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

}  // namespace peerloom::kernel
