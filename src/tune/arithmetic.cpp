#include "tune/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace peerloom::tune {
namespace {

/// A 16- or 8-bit float, converted by its definition and with none of the bit tricks that backends use.
template <class Bits, int FractionBits, bool HasInfinity = true>
struct ShortFloat {
  using Stored = Bits;
  using Wide = float;
  static constexpr int magnitude_bits = 8 * sizeof(Bits) - 1;
  static constexpr int sign = 1 << magnitude_bits;
  static constexpr int one = 1 << FractionBits;
  static constexpr int least_exponent = 2 - (1 << (magnitude_bits - 1 - FractionBits));
  // Three magnitudes: the largest finite one, and what infinity and a finite value that is too large become.
  static constexpr int largest = HasInfinity ? sign - one - 1 : sign - 2;
  static constexpr int infinity = HasInfinity ? largest + 1 : largest;
  static constexpr int overflow = sizeof(Bits) == 1 ? largest : infinity;

  static float widen(Stored bits) {
    const int magnitude = bits % sign;
    if (magnitude > infinity) return std::numeric_limits<float>::quiet_NaN();
    const int binade = std::max(magnitude / one - 1, 0);
    const float value = magnitude > largest ? std::numeric_limits<float>::infinity()
                                            : std::ldexp(static_cast<float>(magnitude - binade * one),
                                                         binade + least_exponent - FractionBits);
    return bits >= sign ? -value : value;
  }

  static Stored narrow(float value) {
    if (std::isnan(value)) return HasInfinity ? infinity + one / 2 : sign - 1;
    int magnitude = infinity;
    if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(value), least_exponent);
      const float steps = std::rint(std::ldexp(std::abs(value), FractionBits - exponent));
      magnitude = std::min((exponent - least_exponent) * one + static_cast<int>(steps), overflow);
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

template <class Wide>
Wide converted(const Number& number) {
  if (const auto* whole = std::get_if<std::int64_t>(&number)) return static_cast<Wide>(*whole);
  const double real = std::get<double>(number);
  return std::integral<Wide> ? static_cast<Wide>(static_cast<std::int64_t>(real)) : static_cast<Wide>(real);
}

template <class Format>
void reduce_as(View out, std::span<const void* const> sources, Reduce op, int divisor,
               std::span<const Number> factors) {
  using Stored = typename Format::Stored;
  using Wide = typename Format::Wide;
  for (std::size_t i = 0; i < out.count; ++i) {
    const auto term = [&](std::size_t source) {
      const Wide value = Format::widen(static_cast<const Stored*>(sources[source])[i]);
      return factors.empty() ? value : combine(value, converted<Wide>(factors[source]), Reduce::product);
    };
    Wide value = term(0);
    for (std::size_t source = 1; source < sources.size(); ++source) value = combine(value, term(source), op);
    if (op == Reduce::average) value = static_cast<Wide>(value / static_cast<Wide>(divisor));
    static_cast<Stored*>(out.data)[i] = Format::narrow(value);
  }
}

template <class Visit>
void with_format(DataType type, Visit visit) {
  switch (type) {
    case DataType::float64: return visit(Native<double>());
    case DataType::float32: return visit(Native<float>());
    case DataType::float16: return visit(ShortFloat<std::uint16_t, 10>());
    case DataType::bfloat16: return visit(ShortFloat<std::uint16_t, 7>());
    case DataType::int8: return visit(Native<std::int8_t>());
    case DataType::uint8: return visit(Native<std::uint8_t>());
    case DataType::int32: return visit(Native<std::int32_t>());
    case DataType::uint32: return visit(Native<std::uint32_t>());
    case DataType::int64: return visit(Native<std::int64_t>());
    case DataType::uint64: return visit(Native<std::uint64_t>());
    case DataType::float8_e4m3: return visit(ShortFloat<std::uint8_t, 3, false>());
    case DataType::float8_e5m2: return visit(ShortFloat<std::uint8_t, 2>());
  }
}

}  // namespace

Number value_at(DataType type, const void* element) {
  Number number;
  with_format(type, [&]<class Format>(Format) {
    typename Format::Stored stored;
    std::memcpy(&stored, element, sizeof stored);
    using Kind = std::conditional_t<std::integral<typename Format::Wide>, std::int64_t, double>;
    number = static_cast<Kind>(Format::widen(stored));
  });
  return number;
}

void reduce_in_order(View out, std::span<const void* const> sources, Reduce op, int divisor,
                     std::span<const Number> factors) {
  with_format(out.type, [&]<class Format>(Format) { reduce_as<Format>(out, sources, op, divisor, factors); });
}

}  // namespace peerloom::tune
