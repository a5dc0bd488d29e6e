// How each element type gets from memory into vectors that it can be accumulated in, and back.
// reduce.cpp includes this once per SIMD target.
//
// A format handles one `Stored` vector at a time: `Limit` bytes, or fewer if the target has none so long.
// `load` widens it to `parts` vectors with the tag `D`, and `narrow` rounds those back.

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "peerloom/types.hpp"

HWY_BEFORE_NAMESPACE();
namespace peerloom::backend::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
HWY_INLINE hn::Vec<D> load_lanes(D d, const std::byte* from) {
  return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from));
}

template <class D>
HWY_INLINE void store_lanes(hn::Vec<D> value, D d, std::byte* to) {
  hn::StoreU(value, d, reinterpret_cast<hn::TFromD<D>*>(to));
}

/// Which NaN an instruction gives depends on the processor and on the order of its operands.
template <class D>
HWY_INLINE hn::Vec<D> with_fixed_nan(D d, hn::Vec<D> value) {
  using T = hn::TFromD<D>;
  if constexpr (std::is_floating_point_v<T>) {
    return hn::IfThenElse(hn::IsNaN(value), hn::Set(d, std::numeric_limits<T>::quiet_NaN()), value);
  } else {
    return value;
  }
}

/// Adds to each word what rounds it to nearest even when its lowest `Dropped` bits are cut off.
template <int Dropped, class V>
HWY_INLINE V round_before_cut(V words) {
  const hn::DFromV<V> d;
  const V odd = hn::And(hn::ShiftRight<Dropped>(words), hn::Set(d, 1U));
  return hn::Add(hn::Add(words, hn::Set(d, (1U << (Dropped - 1)) - 1)), odd);
}

/// The float16 in the lower half of each word, exactly.
template <class D, class V>
HWY_INLINE hn::Vec<D> float16_to_float(D d, V halves) {
  const hn::RebindToUnsigned<D> du;
  const V sign = hn::ShiftLeft<16>(hn::And(halves, hn::Set(du, 0x8000U)));
  const V moved = hn::ShiftLeft<13>(hn::And(halves, hn::Set(du, 0x7fffU)));
  // One product changes the exponent's bias and normalises a subnormal.
  const auto scaled = hn::Mul(hn::BitCast(d, moved), hn::Set(d, 0x1p112F));
  const auto full_exponent = hn::IfThenElseZero(hn::Ge(scaled, hn::Set(d, 0x1p16F)), hn::Inf(d));
  return hn::Or(hn::Or(scaled, full_exponent), hn::BitCast(d, sign));
}

/// The bits of the nearest float with so many bits of exponent and fraction. `magnitude` must be in its
/// range.
template <int ExponentBits, int FractionBits, class D>
HWY_INLINE auto round_magnitude(D d, hn::Vec<D> magnitude) {
  const hn::RebindToUnsigned<D> du;
  constexpr int dropped = 23 - FractionBits;
  constexpr std::uint32_t rebias = 128U - (1U << (ExponentBits - 1));
  const auto rebiased = hn::Sub(hn::BitCast(du, magnitude), hn::Set(du, rebias << 23));
  const auto normal = hn::ShiftRight<dropped>(round_before_cut<dropped>(rebiased));
  // The last place of `anchor` is that of a subnormal result, so the sum does the rounding.
  const auto anchor = hn::Set(du, (rebias + 1 + dropped) << 23);
  const auto subnormal = hn::Sub(hn::BitCast(du, hn::Add(magnitude, hn::BitCast(d, anchor))), anchor);
  const auto least_normal = hn::BitCast(d, hn::Set(du, (rebias + 1) << 23));
  return hn::IfThenElse(hn::RebindMask(du, hn::Lt(magnitude, least_normal)), subnormal, normal);
}

/// The nearest float16, in the lower half of each word.
template <class D>
HWY_INLINE auto float_to_float16(D d, hn::Vec<D> value) {
  const hn::RebindToUnsigned<D> du;
  const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(du, value)), hn::Set(du, 0x8000U));
  const auto magnitude = round_magnitude<5, 10>(d, hn::Min(hn::Abs(value), hn::Set(d, 0x1p16F)));
  return hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(value)), hn::Set(du, 0x7e00U), hn::Or(magnitude, sign));
}

/// A type that is accumulated as it is stored.
template <class T, std::size_t Limit>
struct Format {
  using D = hn::CappedTag<T, Limit / sizeof(T)>;
  using Stored = D;
  static constexpr std::size_t parts = 1;

  static HWY_INLINE hn::Vec<D> load(const std::byte* from, std::size_t /*part*/) {
    return load_lanes(D(), from);
  }
  static HWY_INLINE hn::Vec<Stored> narrow(const hn::Vec<D>* wide) { return with_fixed_nan(D(), wide[0]); }
};

/// Where the processor has no conversions, Highway's own truncate and know no infinity, so they are not used.
template <std::size_t Limit>
struct Format<Float16, Limit> {
  using D = hn::CappedTag<float, Limit / 2>;
  using Stored = hn::Rebind<std::uint16_t, D>;
  static constexpr std::size_t parts = 1;

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || \
    ((HWY_TARGET & PEERLOOM_ANY_NEON) != 0 && HWY_ARCH_ARM_A64)
  using Halves = hn::Rebind<hwy::float16_t, D>;

  static HWY_INLINE hn::Vec<D> widen(hn::Vec<Stored> halves) {
    return hn::PromoteTo(D(), hn::BitCast(Halves(), halves));
  }
  static HWY_INLINE hn::Vec<Stored> narrow(const hn::Vec<D>* wide) {
    return hn::BitCast(Stored(), hn::DemoteTo(Halves(), with_fixed_nan(D(), wide[0])));
  }
#else
  static HWY_INLINE hn::Vec<D> widen(hn::Vec<Stored> halves) {
    return float16_to_float(D(), hn::PromoteTo(hn::RebindToUnsigned<D>(), halves));
  }
  static HWY_INLINE hn::Vec<Stored> narrow(const hn::Vec<D>* wide) {
    return hn::TruncateTo(Stored(), float_to_float16(D(), wide[0]));
  }
#endif

  static HWY_INLINE hn::Vec<D> load(const std::byte* from, std::size_t /*part*/) {
    return widen(load_lanes(Stored(), from));
  }
};

/// An 8-bit float is widened by way of float16, which is as fast for subnormals as for the rest.
template <int ExponentBits, std::size_t Limit>
struct Float8Format {
  using Half = Format<Float16, 2 * Limit>;
  using D = typename Half::D;
  using Stored = hn::Rebind<std::uint8_t, D>;
  static constexpr std::size_t parts = 1;
  static constexpr bool has_infinity = ExponentBits == 5;

  static HWY_INLINE hn::Vec<D> load(const std::byte* from, std::size_t /*part*/) {
    const typename Half::Stored dh;
    const auto bytes = hn::PromoteTo(dh, load_lanes(Stored(), from));
    if constexpr (has_infinity) {
      return Half::widen(hn::ShiftLeft<8>(bytes));
    } else {
      // Adding one carries into the top bit of a float16's exponent from a NaN, and from nothing else.
      const auto magnitude = hn::And(hn::ShiftLeft<7>(bytes), hn::Set(dh, 0x3f80));
      const auto nan = hn::And(hn::Add(magnitude, hn::Set(dh, 0x80)), hn::Set(dh, 0x4000));
      const auto sign = hn::And(hn::ShiftLeft<8>(bytes), hn::Set(dh, 0x8000));
      return hn::Mul(Half::widen(hn::Or(hn::Or(magnitude, nan), sign)), hn::Set(D(), 0x1p8F));
    }
  }

  static HWY_INLINE hn::Vec<Stored> narrow(const hn::Vec<D>* wide) {
    const D d;
    const hn::RebindToUnsigned<D> du;
    auto magnitude = hn::Min(hn::Abs(wide[0]), hn::Set(d, has_infinity ? 57344.0F : 448.0F));
    if constexpr (has_infinity)
      magnitude = hn::IfThenElse(hn::IsInf(wide[0]), hn::Set(d, 0x1p16F), magnitude);
    const auto sign = hn::And(hn::ShiftRight<24>(hn::BitCast(du, wide[0])), hn::Set(du, 0x80U));
    const auto number = hn::Or(round_magnitude<ExponentBits, 7 - ExponentBits>(d, magnitude), sign);
    const auto nan = hn::Set(du, has_infinity ? 0x7eU : 0x7fU);
    return hn::TruncateTo(Stored(), hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(wide[0])), nan, number));
  }
};

template <std::size_t Limit>
struct Format<Float8E4M3, Limit> : Float8Format<4, Limit> {};
template <std::size_t Limit>
struct Format<Float8E5M2, Limit> : Float8Format<5, Limit> {};

/// The nearest bfloat16, in the upper half of each word. Highway's own conversion truncates.
template <class D>
HWY_INLINE auto float_to_bfloat16(D d, hn::Vec<D> value) {
  return round_before_cut<16>(hn::BitCast(hn::RebindToUnsigned<D>(), with_fixed_nan(d, value)));
}

/// Each word holds two elements, which go to a vector each: that takes no shuffle either way.
template <std::size_t Limit>
struct Format<BFloat16, Limit> {
  using D = hn::CappedTag<float, Limit / 4>;
  using Stored = hn::RebindToUnsigned<D>;
  static constexpr std::size_t parts = 2;

  static HWY_INLINE hn::Vec<Stored> upper_half(hn::Vec<Stored> words) {
    return hn::And(words, hn::Set(Stored(), 0xffff'0000U));
  }
  static HWY_INLINE hn::Vec<D> load(const std::byte* from, std::size_t part) {
    const auto words = load_lanes(Stored(), from);
    return hn::BitCast(D(), part == 0 ? hn::ShiftLeft<16>(words) : upper_half(words));
  }
  static HWY_INLINE hn::Vec<Stored> narrow(const hn::Vec<D>* wide) {
    return hn::Or(hn::ShiftRight<16>(float_to_bfloat16(D(), wide[0])),
                  upper_half(float_to_bfloat16(D(), wide[1])));
  }
};

/// One bfloat16 by itself.
template <>
struct Format<BFloat16, 2> {
  using D = hn::CappedTag<float, 1>;
  using Stored = hn::Rebind<std::uint16_t, D>;
  static constexpr std::size_t parts = 1;

  static HWY_INLINE hn::Vec<D> load(const std::byte* from, std::size_t /*part*/) {
    const auto words = hn::PromoteTo(hn::RebindToUnsigned<D>(), load_lanes(Stored(), from));
    return hn::BitCast(D(), hn::ShiftLeft<16>(words));
  }
  static HWY_INLINE hn::Vec<Stored> narrow(const hn::Vec<D>* wide) {
    return hn::TruncateTo(Stored(), hn::ShiftRight<16>(float_to_bfloat16(D(), wide[0])));
  }
};

}  // namespace peerloom::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
