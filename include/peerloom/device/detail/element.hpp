#pragma once

// The arithmetic of reductions, bit for bit that of the CPU backend.

#include "peerloom/device/detail/primitives.hpp"

namespace peerloom::detail {

// An element type says how its `Bits` widen to the `Value` that is accumulated, and narrow again.

template <class BitsType, class ValueType, BitsType Nan>
struct Float {
  using Bits = BitsType;
  using Value = ValueType;
  using ValueBits = BitsType;
  static PEERLOOM_INLINE Value widen(Bits bits) { return bit_cast<Value>(bits); }
  static PEERLOOM_INLINE Bits narrow(Value value) { return value != value ? Nan : bit_cast<Bits>(value); }

  static PEERLOOM_INLINE Value sum(Value a, Value b) { return a + b; }
  static PEERLOOM_INLINE Value product(Value a, Value b) { return unfused_product(a, b); }
  // Equal values differ at most in the sign of zero, which their bits settle. A NaN in `b` wins by default.
  static PEERLOOM_INLINE Value min(Value a, Value b) {
    return a < b || a != a ? a : a == b ? bit_cast<Value>(bit_cast<Bits>(a) | bit_cast<Bits>(b)) : b;
  }
  static PEERLOOM_INLINE Value max(Value a, Value b) {
    return a > b || a != a ? a : a == b ? bit_cast<Value>(bit_cast<Bits>(a) & bit_cast<Bits>(b)) : b;
  }
};

using float64 = Float<u64, double, 0x7ff8000000000000>;
using float32 = Float<u32, float, 0x7fc00000>;

struct float16 : float32 {
  using Bits = unsigned short;
  static PEERLOOM_INLINE float widen(Bits bits) { return half_to_float(bits); }
  static PEERLOOM_INLINE Bits narrow(float value) {
    return value != value ? Bits{0x7e00} : float_to_half(value);
  }
};

struct bfloat16 : float32 {
  using Bits = unsigned short;
  static PEERLOOM_INLINE float widen(Bits bits) { return bit_cast<float>(u32{bits} << 16); }
  static PEERLOOM_INLINE Bits narrow(float value) {
    const u32 bits = bit_cast<u32>(value);
    return static_cast<Bits>(value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  }
};

#ifndef PEERLOOM_CONVERTS_FLOAT8
PEERLOOM_INLINE float e4m3_to_float(unsigned char bits) {
  const u32 magnitude = (bits & 0x7fU) << 7;
  // Adding one carries into the top bit of a float16's exponent from a NaN, and from nothing else.
  const u32 nan = (magnitude + 0x80) & 0x4000;
  return half_to_float(static_cast<unsigned short>((bits & 0x80U) << 8 | nan | magnitude)) * 256;
}

template <int ExponentBits>
PEERLOOM_INLINE unsigned char float_to_float8(float value) {
  constexpr int dropped = 16 + ExponentBits;
  constexpr u32 rebias = 128 - (1 << (ExponentBits - 1));
  constexpr u32 largest = ExponentBits == 4 ? 0x43e00000 : 0x47600000;
  // The last place of `anchor` is that of a subnormal result, so a sum does the rounding.
  constexpr u32 anchor = (rebias + 1 + dropped) << 23;
  const u32 bits = bit_cast<u32>(value);
  const u32 magnitude = (bits & 0x7fffffff) < largest ? bits & 0x7fffffff : largest;
  const u32 subnormal = bit_cast<u32>(bit_cast<float>(magnitude) + bit_cast<float>(anchor)) - anchor;
  const u32 normal =
      (magnitude - (rebias << 23) + (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
  return static_cast<unsigned char>((magnitude < (rebias + 1) << 23 ? subnormal : normal) |
                                    (bits >> 24 & 0x80));
}
#endif

// An 8-bit result that is too large becomes the largest finite value, as in NCCL. Only a result that is
// infinite in float32 already stays so in float8_e5m2.

struct float8_e4m3 : float32 {
  using Bits = unsigned char;
  static PEERLOOM_INLINE float widen(Bits bits) { return e4m3_to_float(bits); }
  static PEERLOOM_INLINE Bits narrow(float value) {
    return value != value ? Bits{0x7f} : float_to_float8<4>(value);
  }
};

struct float8_e5m2 : float32 {
  using Bits = unsigned char;
  static PEERLOOM_INLINE float widen(Bits bits) {
    return half_to_float(static_cast<unsigned short>(bits << 8));
  }
  static PEERLOOM_INLINE Bits narrow(float value) {
    const bool infinite = (bit_cast<u32>(value) & 0x7fffffff) == 0x7f800000;
    return static_cast<Bits>(value != value ? 0x7e : float_to_float8<5>(value) + (infinite ? 1 : 0));
  }
};

template <class BitsType, class ValueType>
struct Integer {
  using Bits = BitsType;
  using Value = ValueType;
  using ValueBits = BitsType;
  static PEERLOOM_INLINE Value widen(Bits bits) { return static_cast<Value>(bits); }
  static PEERLOOM_INLINE Bits narrow(Value value) { return static_cast<Bits>(value); }

  // Unsigned, so that overflow wraps.
  static PEERLOOM_INLINE Value sum(Value a, Value b) { return static_cast<Value>(narrow(a) + narrow(b)); }
  static PEERLOOM_INLINE Value product(Value a, Value b) { return static_cast<Value>(narrow(a) * narrow(b)); }
  static PEERLOOM_INLINE Value min(Value a, Value b) { return a < b ? a : b; }
  static PEERLOOM_INLINE Value max(Value a, Value b) { return a > b ? a : b; }
};

using int8 = Integer<unsigned char, signed char>;
using uint8 = Integer<unsigned char, unsigned char>;
using int32 = Integer<u32, int>;
using uint32 = Integer<u32, u32>;
using int64 = Integer<u64, long long>;
using uint64 = Integer<u64, u64>;

// A factor travels as the bits of a `Value`, in the low bytes of a word.

template <class Element>
PEERLOOM_INLINE u64 widened_factor(typename Element::Bits bits) {
  return bit_cast<typename Element::ValueBits>(Element::widen(bits));
}

template <class Element>
PEERLOOM_INLINE u64 unit_factor() {
  return bit_cast<typename Element::ValueBits>(typename Element::Value{1});
}

/// `scaled_sum` adds each source times its factor, rounding each product to the type of the sum.
enum class Op { copy, sum, product, min, max, scaled_sum };

/// What a step does to its sources. It divides the result unless `Divisor` is 1.
template <class ElementType, Op Operation, int Divisor = 1>
struct Action {
  using Element = ElementType;
  static constexpr Op op = Operation;
  static constexpr int divisor = Divisor;
};

/// Combines the sources of one access, a `Unit` that holds whole elements, from left to right.
template <class Action, class Unit>
class Accumulator {
  using Element = typename Action::Element;
  using Bits = typename Element::Bits;
  using Value = typename Element::Value;
  static constexpr int lanes = sizeof(Unit) / sizeof(Bits);

  struct Lanes {
    Bits bits[lanes];
  };

 public:
  PEERLOOM_INLINE void take(Unit unit, bool first, [[maybe_unused]] u64 factor = 0) {
    if constexpr (Action::op == Op::copy) {
      copied_ = unit;
    } else {
      const auto source = bit_cast<Lanes>(unit);
#pragma unroll
      for (int i = 0; i < lanes; ++i) {
        Value value = Element::widen(source.bits[i]);
        if constexpr (Action::op == Op::scaled_sum) {
          value = Element::product(value, bit_cast<Value>(static_cast<typename Element::ValueBits>(factor)));
        }
        values_[i] = first ? value : combine(values_[i], value);
      }
    }
  }

  PEERLOOM_INLINE Unit result() const {
    if constexpr (Action::op == Op::copy) {
      return copied_;
    } else {
      Lanes rounded;
#pragma unroll
      for (int i = 0; i < lanes; ++i) {
        constexpr auto divisor = static_cast<Value>(Action::divisor);
        rounded.bits[i] =
            Element::narrow(Action::divisor == 1 ? values_[i] : static_cast<Value>(values_[i] / divisor));
      }
      return bit_cast<Unit>(rounded);
    }
  }

 private:
  static PEERLOOM_INLINE Value combine(Value a, Value b) {
    if constexpr (Action::op == Op::sum || Action::op == Op::scaled_sum) {
      return Element::sum(a, b);
    } else if constexpr (Action::op == Op::product) {
      return Element::product(a, b);
    } else if constexpr (Action::op == Op::min) {
      return Element::min(a, b);
    } else {
      return Element::max(a, b);
    }
  }

  Value values_[lanes];
  Unit copied_;
};

}  // namespace peerloom::detail
