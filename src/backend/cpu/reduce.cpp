#include "backend/cpu/reduce.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "backend/cpu/reduce_mode.hpp"
#include "backend/cpu/reduce_routines.hpp"
#include "backend/cpu/targets.hpp"
#include "base/names.hpp"
#include "peerloom/error.hpp"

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
        bytes(operands.bytes),
        streamed(operands.streamed) {}

  static constexpr int source_count = 2;
  static constexpr int destination_count = Destinations;
  std::array<const std::byte*, 2> sources;
  std::array<std::byte*, 2> destinations;
  std::size_t bytes;
  std::uint64_t streamed;
};

/// Operands whose factors count.
struct Scaled : Operands {};

/// What `value`, from the given source, adds to the result.
template <class D, class Pointers>
HWY_INLINE hn::Vec<D> term(D d, hn::Vec<D> value, const Pointers& operands, int source) {
  if constexpr (std::is_same_v<Pointers, Scaled>) {
    hn::TFromD<D> factor;
    std::memcpy(&factor, &operands.factors[source], sizeof factor);
    return multiply(d, value, hn::Set(d, factor));
  } else {
    return value;
  }
}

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
      totals[i] =
          term(d, F::load(operands.sources[0] + at + i / F::parts * width, i % F::parts), operands, 0);
    }
    for (int source = 1; source < operands.source_count; ++source) {
      const std::byte* const from = operands.sources[source] + at;
      for (std::size_t i = 0; i < Count * F::parts; ++i) {
        const auto value = F::load(from + i / F::parts * width, i % F::parts);
        totals[i] = combine<Op>(d, totals[i], term(d, value, operands, source));
      }
    }
    if constexpr (Op == Reduce::average) {
      for (auto& total : totals) total = divide(d, total, divisor);
    }
    for (std::size_t i = 0; i < Count; ++i) results[i] = F::narrow(&totals[i * F::parts]);
    for (int destination = 0; destination < operands.destination_count; ++destination) {
      std::byte* const to = operands.destinations[destination] + at;
      if constexpr (Count > 1 && width >= 16) {
        if (HWY_UNLIKELY(operands.streamed != 0) && (operands.streamed >> destination & 1) != 0) {
          for (std::size_t i = 0; i < Count; ++i)
            hn::Stream(results[i], stored, reinterpret_cast<hn::TFromD<typename F::Stored>*>(to + i * width));
          continue;
        }
      }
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
    constexpr std::size_t unroll = !std::is_arithmetic_v<T> || HWY_MAX_BYTES == 64 ? 2 : 4;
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

template <class T>
HWY_NOINLINE void reduce_scaled(const Operands& operands, int /*divisor*/) {
  sweep_all<T, Reduce::sum>(Scaled{operands}, 1);
}

/// Writes one element in the type that it is accumulated in.
template <class T>
HWY_NOINLINE void widen(const Operands& operands, int /*divisor*/) {
  using F = Format<T, sizeof(T)>;
  const auto wide = hn::GetLane(F::load(operands.sources[0], 0));
  std::memcpy(operands.destinations[0], &wide, sizeof wide);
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
constexpr Reducer scaled_entry() {
  if constexpr (std::is_integral_v<T>) {
    return reduce_scaled<std::make_unsigned_t<T>>;
  } else {
    return in_default_mode<reduce_scaled<T>>;
  }
}

template <class T>
constexpr Routines routines_of{
    .by_op = {entry<T, Reduce::sum>(), entry<T, Reduce::product>(), entry<T, Reduce::min>(),
              entry<T, Reduce::max>(), entry<T, Reduce::average>()},
    .scaled = scaled_entry<T>(),
    .widen = in_default_mode<widen<T>>};

const Routines* find_routines(DataType type) {
  switch (type) {
    case DataType::float64: return &routines_of<double>;
    case DataType::float32: return &routines_of<float>;
    case DataType::float16: return &routines_of<Float16>;
    case DataType::bfloat16: return &routines_of<BFloat16>;
    case DataType::int8: return &routines_of<std::int8_t>;
    case DataType::uint8: return &routines_of<std::uint8_t>;
    case DataType::int32: return &routines_of<std::int32_t>;
    case DataType::uint32: return &routines_of<std::uint32_t>;
    case DataType::int64: return &routines_of<std::int64_t>;
    case DataType::uint64: return &routines_of<std::uint64_t>;
    case DataType::float8_e4m3: return &routines_of<Float8E4M3>;
    case DataType::float8_e5m2: return &routines_of<Float8E5M2>;
  }
  return nullptr;
}

}  // namespace
}  // namespace peerloom::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peerloom::backend::cpu {

HWY_EXPORT(find_routines);

const Routines& routines(DataType type) {
  const Routines* found = HWY_DYNAMIC_DISPATCH(find_routines)(type);
  if (found == nullptr) throw InvalidArgument("the element type of a reduction is not valid");
  return *found;
}

Reducer reducer(DataType type, Reduce op) {
  if (!is_named(op)) throw InvalidArgument("the operation of a reduction is not valid");
  return routines(type).by_op[static_cast<std::size_t>(op)];
}

Reducer scaled_reducer(DataType type) { return routines(type).scaled; }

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
