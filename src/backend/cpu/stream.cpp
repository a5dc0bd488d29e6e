#include "backend/cpu/stream.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <fstream>

#include "backend/cpu/targets.hpp"
#include "base/arithmetic.hpp"

// Highway includes this file again for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/stream.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace peerloom::backend::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Only whole cache lines go past the caches.
void stream_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  const hn::CappedTag<std::uint32_t, line / 4> d;
  const std::size_t head = std::min(-address_of(to) % line, bytes);
  const std::size_t end = head + round_down(bytes - head, line);
  if (head != 0) std::memcpy(to, from, head);
  for (std::size_t at = head; at < end; at += hn::Lanes(d) * 4) {
    hn::Stream(hn::LoadU(d, reinterpret_cast<const std::uint32_t*>(from + at)), d,
               reinterpret_cast<std::uint32_t*>(to + at));
  }
  if (end != bytes) std::memcpy(to + end, from + end, bytes - end);
}

}  // namespace
}  // namespace peerloom::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peerloom::backend::cpu {

HWY_EXPORT(stream_bytes);

std::size_t streaming_threshold(int ranks) {
  // Elsewhere Highway has no store that passes the caches by.
  if (HWY_ARCH_X86 == 0) return ~std::size_t{0};
  // `sysconf` would add up all of a socket's, of which a core has only one.
  static const std::size_t cache = [] {
    std::size_t kib = 0;
    std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kib;
    return (kib != 0 ? kib : std::size_t{32} << 10) << 10;
  }();
  // Many ranks are likely to have several such caches between them.
  return cache / static_cast<std::size_t>(std::min(ranks, 8));
}

void stream_copy(const Operands& operands, std::uint64_t streamed) {
  const std::byte* const from = operands.sources[0];
  for (int i = 0; i < operands.destination_count; ++i) {
    std::byte* const to = operands.destinations[i];
    if (to == from) continue;
    if ((streamed >> i & 1) != 0) {
      HWY_DYNAMIC_DISPATCH(stream_bytes)(to, from, operands.bytes);
    } else {
      std::memcpy(to, from, operands.bytes);
    }
  }
  hwy::FlushStream();  // Such stores are not ordered before a later release otherwise.
}

void stream_reduction(Reducer reducer, const Operands& operands, int divisor, std::uint64_t streamed) {
  Operands part = operands;
  part.bytes =
      std::min(-address_of(operands.destinations[std::countr_zero(streamed)]) % line, operands.bytes);
  reducer(part, divisor);

  std::array<const std::byte*, most_streamed_operands> sources{};
  std::array<std::byte*, most_streamed_operands> destinations{};
  for (int i = 0; i < operands.source_count; ++i) sources.at(i) = operands.sources[i] + part.bytes;
  for (int i = 0; i < operands.destination_count; ++i) {
    destinations.at(i) = operands.destinations[i] + part.bytes;
    if (address_of(destinations.at(i)) % line == 0) part.streamed |= streamed & std::uint64_t{1} << i;
  }
  part.sources = sources.data();
  part.destinations = destinations.data();
  part.bytes = operands.bytes - part.bytes;
  reducer(part, divisor);
  hwy::FlushStream();
}

}  // namespace peerloom::backend::cpu
#endif
