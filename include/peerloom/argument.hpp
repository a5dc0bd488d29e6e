#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <utility>

namespace peerloom {

/// One argument of a launch. It refers to a variable, which is read when the kernel is launched, and keeps a
/// copy of a temporary.
class Argument {
 public:
  enum class Kind : std::uint8_t { pointer, integer, real, record, unknown };

  template <class T>
  constexpr Argument(const T& value)
      : Argument(static_cast<const void*>(&value), sizeof(T), kind_of<T>()) {  // NOLINT(*-sizeof-expression)
    static_assert(std::is_trivially_copyable_v<T>, "a kernel's argument is copied as bytes");
    static_assert(!std::is_array_v<T>,
                  "pass a pointer to the device's memory, or a struct that holds the array");
  }
  template <class T>
    requires(std::is_object_v<T> && !std::same_as<std::remove_const_t<T>, Argument>)
  Argument(T&& value) : Argument(std::as_const(value)) {  // NOLINT(*-forwarding-reference-overload)
    static_assert(sizeof(T) <= sizeof copy_,
                  "give so large an argument a name");  // NOLINT(*-sizeof-expression)
    std::memcpy(copy_.data(), data_, bytes_);
    data_ = nullptr;
    copied_ = true;
  }
  /// For a value whose type is known only at run time.
  static constexpr Argument of_bytes(const void* data, std::size_t bytes, Kind kind = Kind::unknown) {
    return {data, bytes, kind};
  }

  constexpr const void* data() const noexcept { return copied_ ? copy_.data() : data_; }
  constexpr std::size_t bytes() const noexcept { return bytes_; }
  constexpr Kind kind() const noexcept { return kind_; }

 private:
  constexpr Argument(const void* data, std::size_t bytes, Kind kind)
      : data_(data), bytes_(bytes), kind_(kind) {}

  template <class T>
  static constexpr Kind kind_of() {
    if (std::is_pointer_v<T> || std::is_null_pointer_v<T>) return Kind::pointer;
    if (std::is_integral_v<T> || std::is_enum_v<T>) return Kind::integer;
    return std::is_floating_point_v<T> ? Kind::real : Kind::record;
  }

  const void* data_;
  std::size_t bytes_;
  Kind kind_;
  bool copied_ = false;
  alignas(16) std::array<std::byte, 128> copy_{};
};

/// A launch's arguments, as a parameter: a list in braces, or a vector, array or span of `Argument`.
class Arguments {
 public:
  constexpr Arguments() = default;
  constexpr Arguments(std::initializer_list<Argument> list) : all_(list.begin(), list.size()) {}
  template <class Range>
    requires std::convertible_to<const Range&, std::span<const Argument>>
  constexpr Arguments(const Range& range) : all_(range) {}

  constexpr std::span<const Argument> all() const noexcept { return all_; }

 private:
  std::span<const Argument> all_;
};

}  // namespace peerloom
