// The factors of pre-multiplied sums. They are converted by reducers of one element, so that the caller's
// floating-point mode makes no difference to them either.

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "backend/cpu/reduce_mode.hpp"
#include "backend/cpu/reduce_routines.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend::cpu {
namespace {

static_assert(std::endian::native == std::endian::little, "a factor is the first bytes of its 64 bits");

constexpr bool is_integer(DataType type) {
  using enum DataType;
  return type == int8 || type == uint8 || type == int32 || type == uint32 || type == int64 || type == uint64;
}

template <class From, class To>
[[gnu::noinline]] void convert(const Operands& operands, int /*divisor*/) {
  const auto converted = static_cast<To>(*reinterpret_cast<const From*>(operands.sources[0]));
  std::memcpy(operands.destinations[0], &converted, sizeof converted);
}

std::uint64_t result_of(Reducer conversion, const void* value) {
  std::uint64_t bits = 0;
  const auto* const source = static_cast<const std::byte*>(value);
  auto* const destination = reinterpret_cast<std::byte*>(&bits);
  conversion({&source, &destination, 1, 1, 0}, 1);
  return bits;
}

template <class Number>
std::uint64_t float_bits(DataType type, Number factor) {
  if (type == DataType::float64) return result_of(in_default_mode<convert<Number, double>>, &factor);
  return result_of(in_default_mode<convert<Number, float>>, &factor);
}

}  // namespace

std::uint64_t factor_bits(DataType type, double factor) {
  if (!is_integer(type)) return float_bits(type, factor);
  if (factor != std::trunc(factor) || factor < -0x1p63 || factor >= 0x1p63) {
    throw InvalidArgument(fmt::format("the factor of a sum of {} must be a whole number of 64 bits, not {}",
                                      name_of(type), factor));
  }
  return factor_bits(type, static_cast<std::int64_t>(factor));
}

std::uint64_t factor_bits(DataType type, std::int64_t factor) {
  return is_integer(type) ? factor_bits_at(type, &factor) : float_bits(type, factor);
}

std::uint64_t factor_bits_at(DataType type, const void* element) {
  // A copy, since the element may be of any alignment or declared type.
  const Reducer widen = routines(type).widen;
  alignas(std::uint64_t) std::array<std::byte, sizeof(std::uint64_t)> copied{};
  std::memcpy(copied.data(), element, size_of(type));
  return result_of(widen, copied.data());
}

}  // namespace peerloom::backend::cpu
