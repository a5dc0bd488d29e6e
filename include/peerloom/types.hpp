#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace peerloom {

enum class Backend : std::uint8_t { cpu, cuda, sycl };

enum class DataType : std::uint8_t {
  float64,
  float32,
  float16,
  bfloat16,
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float8_e4m3,
  float8_e5m2,
};

/// Integers wrap. `average` is the sum divided by the number of ranks, toward zero for integers.
enum class Reduce : std::uint8_t { sum, product, min, max, average };

enum class Collective : std::uint8_t {
  all_reduce,
  all_gather,
  reduce_scatter,
  all_to_all,
  broadcast,
  reduce,
  gather,
  scatter,
};

/// The bits of an IEEE 754 half-precision number.
struct Float16 {
  std::uint16_t bits;
};

/// The bits of a bfloat16: the upper half of a float32.
struct BFloat16 {
  std::uint16_t bits;
};

/// The bits of an OCP 8-bit float with 4 bits of exponent. It has no infinity, and reaches 448.
struct Float8E4M3 {
  std::uint8_t bits;
};

/// The bits of an OCP 8-bit float with 5 bits of exponent: the upper half of a float16.
struct Float8E5M2 {
  std::uint8_t bits;
};

/// Bytes per element, or 0 for a value that names no type.
constexpr std::size_t size_of(DataType type) noexcept {
  switch (type) {
    case DataType::float8_e4m3:
    case DataType::float8_e5m2:
    case DataType::int8:
    case DataType::uint8: return 1;
    case DataType::float16:
    case DataType::bfloat16: return 2;
    case DataType::float32:
    case DataType::int32:
    case DataType::uint32: return 4;
    case DataType::float64:
    case DataType::int64:
    case DataType::uint64: return 8;
  }
  return 0;
}

/// A C++ type that has a `DataType`.
template <class T>
concept Element =
    std::same_as<T, double> || std::same_as<T, float> || std::same_as<T, Float16> ||
    std::same_as<T, BFloat16> || std::same_as<T, Float8E4M3> || std::same_as<T, Float8E5M2> ||
    (std::integral<T> && !std::same_as<T, bool> && (sizeof(T) == 1 || sizeof(T) == 4 || sizeof(T) == 8));

template <Element T>
constexpr DataType data_type_of() noexcept {
  if constexpr (std::same_as<T, Float16>) {
    return DataType::float16;
  } else if constexpr (std::same_as<T, BFloat16>) {
    return DataType::bfloat16;
  } else if constexpr (std::same_as<T, Float8E4M3>) {
    return DataType::float8_e4m3;
  } else if constexpr (std::same_as<T, Float8E5M2>) {
    return DataType::float8_e5m2;
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 8 ? DataType::float64 : DataType::float32;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? DataType::int8 : DataType::uint8;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? DataType::int32 : DataType::uint32;
  } else {
    return std::is_signed_v<T> ? DataType::int64 : DataType::uint64;
  }
}

/// Contiguous elements on the host or on a device. Spans, vectors and arrays convert to it.
template <class Void>
struct BasicView {
  Void* data = nullptr;
  std::size_t count = 0;
  DataType type = DataType::uint8;

  constexpr BasicView() = default;
  constexpr BasicView(Void* first, std::size_t elements, DataType element_type)
      : data(first), count(elements), type(element_type) {}

  template <class Range, class T = std::remove_cvref_t<decltype(*std::declval<Range&>().data())>>
    requires Element<T> && std::convertible_to<decltype(std::declval<Range&>().data()), Void*>
  constexpr BasicView(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): constrained
      : data(range.data()), count(range.size()), type(data_type_of<T>()) {}

  template <class Other>
    requires std::convertible_to<Other*, Void*>
  constexpr BasicView(const BasicView<Other>& other)
      : data(other.data), count(other.count), type(other.type) {}

  constexpr std::size_t bytes() const noexcept { return count * size_of(type); }
};

using View = BasicView<void>;
using ConstView = BasicView<const void>;

/// What one rank's input is multiplied by in a pre-multiplied sum: a number, or an element in memory.
class Factor {
 public:
  /// For floating-point types. It is rounded to the type that the sum is accumulated in.
  constexpr Factor(double value) : kind_(Kind::real), real_(value) {}
  template <std::integral T>
  constexpr Factor(T value) : kind_(Kind::integer), integer_(static_cast<std::int64_t>(value)) {}

  /// One element of the call's type on the rank's device, which is read when the call runs.
  static constexpr Factor at(const void* element) {
    Factor factor(0);
    factor.kind_ = Kind::element;
    factor.element_ = element;
    return factor;
  }

 private:
  friend struct Internals;
  enum class Kind : std::uint8_t { real, integer, element };

  Kind kind_;
  double real_ = 0;
  std::int64_t integer_ = 0;
  const void* element_ = nullptr;
};

/// A device's queue of work, which the caller owns: on CUDA a `cudaStream_t`, and on SYCL a pointer to an
/// in-order `sycl::queue`. The CPU backend ignores it.
struct Stream {
  void* native = nullptr;
};

/// What a signal does to the word that it reaches.
enum class Signal : std::uint8_t { set, add };

/// How `wait_signal` compares the word, on the left, with the value.
enum class Compare : std::uint8_t { equal, not_equal, greater, greater_equal, less, less_equal };

}  // namespace peerloom
