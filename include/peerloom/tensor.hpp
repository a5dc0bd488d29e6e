#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "peerloom/export.hpp"
#include "peerloom/types.hpp"

namespace peerloom {

inline constexpr std::size_t max_dimensions = 6;

/// A number for each axis of a tensor: its shape, or its strides.
class PEERLOOM_API Dimensions {
 public:
  Dimensions() = default;
  /// Both throw `InvalidArgument` past `max_dimensions`.
  explicit Dimensions(std::span<const std::int64_t> values);
  Dimensions(std::initializer_list<std::int64_t> values) : Dimensions(std::span(values)) {}

  std::size_t size() const noexcept { return size_; }
  std::int64_t operator[](std::size_t axis) const noexcept { return values_[axis]; }
  std::int64_t& operator[](std::size_t axis) noexcept { return values_[axis]; }
  const std::int64_t* begin() const noexcept { return values_.data(); }
  const std::int64_t* end() const noexcept { return values_.data() + size_; }
  bool operator==(const Dimensions&) const = default;

 private:
  std::array<std::int64_t, max_dimensions> values_{};
  std::size_t size_ = 0;
};

enum class Layout : std::uint8_t {
  row_major,
  /// Row-major, but for axis 1, which varies fastest: a shape of NCHW lies in memory as NHWC.
  channels_last,
};

/// The strides of a tensor that has no gaps.
PEERLOOM_API Dimensions strides_of(const Dimensions& shape, Layout layout = Layout::row_major);

/// A typed, shaped view of memory on the host or on a device. It owns nothing.
struct PEERLOOM_API Tensor {
  /// The element whose indices are all 0.
  void* data = nullptr;
  DataType type = DataType::uint8;
  Dimensions shape{};
  /// In elements, and of either sign.
  Dimensions strides{};

  template <Element T>
  static Tensor of(T* first, const Dimensions& shape, Layout layout = Layout::row_major) {
    return {first, data_type_of<T>(), shape, strides_of(shape, layout)};
  }

  /// `length` positions along an axis, from `first`. Throws `InvalidArgument` unless the tensor has them.
  Tensor slice(int axis, std::int64_t first, std::int64_t length) const;
};

}  // namespace peerloom
