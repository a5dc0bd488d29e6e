#include "backend/cpu/floats.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace peerloom::backend::cpu {
namespace {

using std::bit_cast;
using Bits = std::uint32_t;
using Half = std::uint16_t;

template <int Dropped>
Bits rounded(Bits bits) {
  return (bits + (1U << (Dropped - 1)) - 1 + (bits >> Dropped & 1)) >> Dropped;
}

float from_float16(Half half) {
  // One product changes the exponent's bias and normalises a subnormal.
  const float scaled = bit_cast<float>((half & 0x7fffU) << 13) * 0x1p112F;
  return bit_cast<float>(bit_cast<Bits>(scaled) | (scaled >= 0x1p16F ? 0x7f800000U : 0) |
                         (half & 0x8000U) << 16);
}

Half to_float16(float value) {
  const float magnitude = std::min(std::abs(value), 0x1p16F);
  // The last place of 0.5 is that of a subnormal result, so the sum does the rounding.
  const Bits bits = magnitude < 0x1p-14F ? bit_cast<Bits>(magnitude + 0.5F) - bit_cast<Bits>(0.5F)
                                         : rounded<13>(bit_cast<Bits>(magnitude) - (112U << 23));
  return static_cast<Half>(std::isnan(value) ? 0x7e00 : bits | (bit_cast<Bits>(value) >> 16 & 0x8000));
}

/// Calls `visit(element, position)`.
template <class Stored, class Visit>
void each(const Line& line, std::size_t count, const Visit& visit) {
  auto* const first = static_cast<Stored*>(line.first);
  for (std::size_t i = 0; i < count; ++i) visit(first[static_cast<std::int64_t>(i) * line.stride], i);
}

}  // namespace

void widen(std::span<float> to, const Line& from) {
  if (from.type == DataType::float32) {
    each<float>(from, to.size(), [&](float value, std::size_t i) { to[i] = value; });
  } else if (from.type == DataType::float16) {
    each<Half>(from, to.size(), [&](Half half, std::size_t i) { to[i] = from_float16(half); });
  } else {
    each<Half>(from, to.size(), [&](Half half, std::size_t i) { to[i] = bit_cast<float>(Bits{half} << 16); });
  }
}

void narrow(const Line& to, std::span<const float> from) {
  if (to.type == DataType::float32) {
    each<float>(to, from.size(), [&](float& value, std::size_t i) { value = from[i]; });
  } else if (to.type == DataType::float16) {
    each<Half>(to, from.size(), [&](Half& half, std::size_t i) { half = to_float16(from[i]); });
  } else {
    each<Half>(to, from.size(), [&](Half& half, std::size_t i) {
      half = static_cast<Half>(std::isnan(from[i]) ? 0x7fc0 : rounded<16>(bit_cast<Bits>(from[i])));
    });
  }
}

}  // namespace peerloom::backend::cpu
