#include "backend/cpu/reduce.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "backend/cpu/reduce_mode.hpp"
#include "peerloom/error.hpp"

// Other targets would cost compile time and add no instruction that these loops use.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#endif

// Highway includes this file again for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/reduce.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "backend/cpu/reduce_formats.hpp"

HWY_BEFORE_NAMESPACE();
namespace peerloom::backend::cpu::HWY_NAMESPACE {
namespace {

template <class D>
using LaneArray = std::array<hn::TFromD<D>, hn::MaxLanes(D())>;

template <class D>
HWY_INLINE LaneArray<D> lanes_of(D d, hn::Vec<D> value) {
  LaneArray<D> lanes;
  hn::StoreU(value, d, lanes.data());
  return lanes;
}

template <class D, class V>
HWY_INLINE V multiply(D d, V a, V b) {
  using T = hn::TFromD<D>;
  if constexpr (std::is_floating_point_v<T> || sizeof(T) == 4) {
    return hn::Mul(a, b);
  } else {
    // Highway does not multiply these on every target, so the compiler vectorises what it can.
    LaneArray<D> products = lanes_of(d, a);
    const LaneArray<D> factors = lanes_of(d, b);
    for (std::size_t i = 0; i < products.size(); ++i) products[i] = static_cast<T>(products[i] * factors[i]);
    return hn::LoadU(d, products.data());
  }
}

template <class D, class V>
HWY_INLINE V divide(D d, V sum, int divisor) {
  using T = hn::TFromD<D>;
  if constexpr (std::is_floating_point_v<T>) {
    return hn::Div(sum, hn::Set(d, static_cast<T>(divisor)));
  } else {
    // No SIMD divides integers, but a quotient in a float wide enough truncates to the same value.
    using Exact = std::conditional_t<sizeof(T) == 1, float, std::conditional_t<sizeof(T) == 4, double, T>>;
    LaneArray<D> lanes = lanes_of(d, sum);
    for (T& lane : lanes) lane = static_cast<T>(static_cast<Exact>(lane) / static_cast<Exact>(divisor));
    return hn::LoadU(d, lanes.data());
  }
}

/// When neither is lower, they are equal, zeros of either sign, or one is NaN: the union of their bits is
/// the answer each time.
template <class V>
HWY_INLINE V lower_float(V a, V b) {
  return hn::IfThenElse(hn::Lt(a, b), a, hn::IfThenElse(hn::Lt(b, a), b, hn::Or(a, b)));
}

template <Reduce Op, class D, class V>
HWY_INLINE V combine(D d, V a, V b) {
  if constexpr (Op == Reduce::sum || Op == Reduce::average) {
    return hn::Add(a, b);
  } else if constexpr (Op == Reduce::product) {
    return multiply(d, a, b);
  } else if constexpr (std::is_floating_point_v<hn::TFromD<D>>) {
    return Op == Reduce::min ? lower_float(a, b) : hn::Neg(lower_float(hn::Neg(a), hn::Neg(b)));
  } else {
    return Op == Reduce::min ? hn::Min(a, b) : hn::Max(a, b);
  }
}

/// Two sources, held by value. A store may alias the arrays of `Operands`, which must then be read again for
/// every vector; these pointers stay in registers.
template <int Destinations>
struct Pair {
  explicit HWY_INLINE Pair(const Operands& operands)
      : sources{operands.sources[0], operands.sources[1]},
        destinations{operands.destinations[0], operands.destinations[Destinations - 1]},
        bytes(operands.bytes) {}

  static constexpr int source_count = 2;
  static constexpr int destination_count = Destinations;
  std::array<const std::byte*, 2> sources;
  std::array<std::byte*, 2> destinations;
  std::size_t bytes;
};

/// Reduces runs of `Count` vectors, from byte `at` for as long as they fit, and returns where it stopped.
/// A run is read from all sources before any of it is written, so a destination may be a source.
template <class F, Reduce Op, std::size_t Count, class Pointers>
HWY_INLINE std::size_t sweep(const Pointers& operands, std::size_t at, int divisor) {
  const typename F::D d;
  const typename F::Stored stored;
  constexpr std::size_t width = hn::MaxLanes(stored) * sizeof(hn::TFromD<typename F::Stored>);
  for (; at + Count * width <= operands.bytes; at += Count * width) {
    // Not std::array, whose constructor is compiled for the baseline and cannot make a target's vectors.
    hn::Vec<typename F::D> totals[Count * F::parts];
    hn::Vec<typename F::Stored> results[Count];
    for (std::size_t i = 0; i < Count * F::parts; ++i) {
      totals[i] = F::load(operands.sources[0] + at + i / F::parts * width, i % F::parts);
    }
    for (int source = 1; source < operands.source_count; ++source) {
      const std::byte* const from = operands.sources[source] + at;
      for (std::size_t i = 0; i < Count * F::parts; ++i) {
        totals[i] = combine<Op>(d, totals[i], F::load(from + i / F::parts * width, i % F::parts));
      }
    }
    if constexpr (Op == Reduce::average) {
      for (auto& total : totals) total = divide(d, total, divisor);
    }
    for (std::size_t i = 0; i < Count; ++i) results[i] = F::narrow(&totals[i * F::parts]);
    for (int destination = 0; destination < operands.destination_count; ++destination) {
      std::byte* const to = operands.destinations[destination] + at;
      for (std::size_t i = 0; i < Count; ++i) store_lanes(results[i], stored, to + i * width);
    }
  }
  return at;
}

/// Shorter and shorter vectors take the tail, since a masked or repeated one would touch bytes that belong
/// to a peer, or reduce an in-place element twice.
template <class T, Reduce Op, class Pointers>
HWY_INLINE void sweep_all(const Pointers operands, int divisor) {
  std::size_t at = 0;
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    constexpr std::size_t unroll = sizeof(T) == 2 || HWY_MAX_BYTES == 64 ? 2 : 4;
    at = sweep<Format<T, HWY_MAX_BYTES>, Op, unroll>(operands, at, divisor);
    at = sweep<Format<T, 16>, Op, 1>(operands, at, divisor);
  }
  sweep<Format<T, sizeof(T)>, Op, 1>(operands, at, divisor);
}

template <class T, Reduce Op>
HWY_NOINLINE void reduce(const Operands& operands, int divisor) {
  if constexpr (Op == Reduce::sum) {
    if (operands.source_count == 2) {
      if (operands.destination_count == 1) return sweep_all<T, Op>(Pair<1>(operands), divisor);
      if (operands.destination_count == 2) return sweep_all<T, Op>(Pair<2>(operands), divisor);
    }
  }
  sweep_all<T, Op>(operands, divisor);
}

template <Reducer Body>
void in_default_mode(const Operands& operands, int divisor) {
  if (HWY_LIKELY(float_mode_is_known_default())) return Body(operands, divisor);
  reduce_in_default_mode(Body, operands, divisor);
}

template <class T, Reduce Op>
constexpr Reducer entry() {
  if constexpr (std::is_integral_v<T> && (Op == Reduce::sum || Op == Reduce::product)) {
    // Signed integers wrap to the same bits as unsigned ones.
    return reduce<std::make_unsigned_t<T>, Op>;
  } else if constexpr (std::is_integral_v<T> && Op != Reduce::average) {
    return reduce<T, Op>;
  } else {
    return in_default_mode<reduce<T, Op>>;
  }
}

template <class T>
Reducer reducer_of(Reduce op) {
  switch (op) {
    case Reduce::sum: return entry<T, Reduce::sum>();
    case Reduce::product: return entry<T, Reduce::product>();
    case Reduce::min: return entry<T, Reduce::min>();
    case Reduce::max: return entry<T, Reduce::max>();
    case Reduce::average: return entry<T, Reduce::average>();
  }
  return nullptr;
}

Reducer find_reducer(DataType type, Reduce op) {
  switch (type) {
    case DataType::float64: return reducer_of<double>(op);
    case DataType::float32: return reducer_of<float>(op);
    case DataType::float16: return reducer_of<Float16>(op);
    case DataType::bfloat16: return reducer_of<BFloat16>(op);
    case DataType::int8: return reducer_of<std::int8_t>(op);
    case DataType::uint8: return reducer_of<std::uint8_t>(op);
    case DataType::int32: return reducer_of<std::int32_t>(op);
    case DataType::uint32: return reducer_of<std::uint32_t>(op);
    case DataType::int64: return reducer_of<std::int64_t>(op);
    case DataType::uint64: return reducer_of<std::uint64_t>(op);
    case DataType::float8_e4m3:
    case DataType::float8_e5m2: break;
  }
  return nullptr;
}

}  // namespace
}  // namespace peerloom::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peerloom::backend::cpu {

HWY_EXPORT(find_reducer);

Reducer reducer(DataType type, Reduce op) {
  const Reducer found = HWY_DYNAMIC_DISPATCH(find_reducer)(type, op);
  if (found == nullptr)
    throw InvalidArgument("the element type or the operation of a reduction is not valid");
  return found;
}

void copy(const Operands& operands) {
  // With several destinations, go in pieces that stay in the cache, so that the source is fetched once.
  const std::size_t piece = operands.destination_count == 1 ? operands.bytes : std::size_t{16} << 10;
  const std::byte* const from = operands.sources[0];
  for (std::size_t at = 0; at < operands.bytes; at += piece) {
    for (int destination = 0; destination < operands.destination_count; ++destination) {
      std::byte* const to = operands.destinations[destination];
      if (to != from) std::memcpy(to + at, from + at, std::min(piece, operands.bytes - at));
    }
  }
}

}  // namespace peerloom::backend::cpu
#endif
