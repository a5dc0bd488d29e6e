#include "tune/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace peerloom::tune {
namespace {

/// A 16-bit float, converted by its definition and with none of the bit tricks that backends use.
template <int FractionBits>
struct ShortFloat {
  using Stored = std::uint16_t;
  using Wide = float;
  static constexpr int sign = 0x8000;
  static constexpr int one = 1 << FractionBits;
  static constexpr int infinity = sign - one;
  static constexpr int least_exponent = 2 - (1 << (14 - FractionBits));

  static float widen(Stored bits) {
    const int magnitude = bits % sign;
    if (magnitude > infinity) return std::numeric_limits<float>::quiet_NaN();
    const int binade = std::max(magnitude / one - 1, 0);
    const float value = magnitude == infinity ? std::numeric_limits<float>::infinity()
                                              : std::ldexp(static_cast<float>(magnitude - binade * one),
                                                           binade + least_exponent - FractionBits);
    return bits >= sign ? -value : value;
  }

  static Stored narrow(float value) {
    if (std::isnan(value)) return infinity + one / 2;
    int magnitude = infinity;
    if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(value), least_exponent);
      const float steps = std::rint(std::ldexp(std::abs(value), FractionBits - exponent));
      magnitude = std::min((exponent - least_exponent) * one + static_cast<int>(steps), infinity);
    }
    return static_cast<Stored>(magnitude + (std::signbit(value) ? sign : 0));
  }
};

template <class T>
struct Native {
  using Stored = T;
  using Wide = T;

  static T widen(T value) { return value; }
  static T narrow(T value) {
    if constexpr (std::same_as<T, float>) {
      if (std::isnan(value)) return std::bit_cast<float>(0x7fc0'0000U);
    } else if constexpr (std::same_as<T, double>) {
      if (std::isnan(value)) return std::bit_cast<double>(0x7ff8'0000'0000'0000ULL);
    }
    return value;
  }
};

template <std::floating_point T>
T combine(T a, T b, Reduce op) {
  if (op == Reduce::product) return a * b;
  if (op == Reduce::sum || op == Reduce::average) return a + b;
  if (std::isnan(a) || std::isnan(b)) return std::numeric_limits<T>::quiet_NaN();
  const bool a_is_lower = a == b ? std::signbit(a) : a < b;
  return a_is_lower == (op == Reduce::min) ? a : b;
}

template <std::integral T>
T combine(T a, T b, Reduce op) {
  if (op == Reduce::min) return std::min(a, b);
  if (op == Reduce::max) return std::max(a, b);
  const std::uint64_t x = static_cast<std::make_unsigned_t<T>>(a);
  const std::uint64_t y = static_cast<std::make_unsigned_t<T>>(b);
  return static_cast<T>(op == Reduce::product ? x * y : x + y);
}

template <class Format>
void reduce_as(View out, std::span<const void* const> sources, Reduce op, int divisor) {
  using Stored = typename Format::Stored;
  using Wide = typename Format::Wide;
  for (std::size_t i = 0; i < out.count; ++i) {
    Wide value = Format::widen(static_cast<const Stored*>(sources[0])[i]);
    for (const void* source : sources.subspan(1)) {
      value = combine(value, Format::widen(static_cast<const Stored*>(source)[i]), op);
    }
    if (op == Reduce::average) value = static_cast<Wide>(value / static_cast<Wide>(divisor));
    static_cast<Stored*>(out.data)[i] = Format::narrow(value);
  }
}

}  // namespace

void reduce_in_order(View out, std::span<const void* const> sources, Reduce op, int divisor) {
  switch (out.type) {
    case DataType::float64: return reduce_as<Native<double>>(out, sources, op, divisor);
    case DataType::float32: return reduce_as<Native<float>>(out, sources, op, divisor);
    case DataType::float16: return reduce_as<ShortFloat<10>>(out, sources, op, divisor);
    case DataType::bfloat16: return reduce_as<ShortFloat<7>>(out, sources, op, divisor);
    case DataType::int8: return reduce_as<Native<std::int8_t>>(out, sources, op, divisor);
    case DataType::uint8: return reduce_as<Native<std::uint8_t>>(out, sources, op, divisor);
    case DataType::int32: return reduce_as<Native<std::int32_t>>(out, sources, op, divisor);
    case DataType::uint32: return reduce_as<Native<std::uint32_t>>(out, sources, op, divisor);
    case DataType::int64: return reduce_as<Native<std::int64_t>>(out, sources, op, divisor);
    case DataType::uint64: return reduce_as<Native<std::uint64_t>>(out, sources, op, divisor);
    case DataType::float8_e4m3:
    case DataType::float8_e5m2: break;
  }
}

}  // namespace peerloom::tune
