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

/// The nearest float16, in the lower half of each word.
template <class D>
HWY_INLINE auto float_to_float16(D d, hn::Vec<D> value) {
  const hn::RebindToUnsigned<D> du;
  const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(du, value)), hn::Set(du, 0x8000U));
  const auto magnitude = hn::Min(hn::Abs(value), hn::Set(d, 0x1p16F));
  const auto rebiased = hn::Sub(hn::BitCast(du, magnitude), hn::Set(du, 112U << 23));
  const auto normal = hn::ShiftRight<13>(round_before_cut<13>(rebiased));
  // The last place of a float just above 0.5 is that of a subnormal float16, so the sum does the rounding.
  const auto half = hn::Set(d, 0.5F);
  const auto subnormal = hn::Sub(hn::BitCast(du, hn::Add(magnitude, half)), hn::BitCast(du, half));
  const auto is_small = hn::RebindMask(du, hn::Lt(magnitude, hn::Set(d, 0x1p-14F)));
  const auto number = hn::Or(hn::IfThenElse(is_small, subnormal, normal), sign);
  return hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(value)), hn::Set(du, 0x7e00U), number);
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

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
  using Halves = hn::Rebind<hwy::float16_t, D>;

  static HWY_INLINE hn::Vec<D> load(const std::byte* from, std::size_t /*part*/) {
    return hn::PromoteTo(D(), hn::BitCast(Halves(), load_lanes(Stored(), from)));
  }
  static HWY_INLINE hn::Vec<Stored> narrow(const hn::Vec<D>* wide) {
    return hn::BitCast(Stored(), hn::DemoteTo(Halves(), with_fixed_nan(D(), wide[0])));
  }
#else
  static HWY_INLINE hn::Vec<D> load(const std::byte* from, std::size_t /*part*/) {
    return float16_to_float(D(), hn::PromoteTo(hn::RebindToUnsigned<D>(), load_lanes(Stored(), from)));
  }
  static HWY_INLINE hn::Vec<Stored> narrow(const hn::Vec<D>* wide) {
    return hn::TruncateTo(Stored(), float_to_float16(D(), wide[0]));
  }
#endif
};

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
