#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "peerloom/device/detail/halo_layout.hpp"
#include "peerloom/tensor.hpp"

namespace peerloom::plan::halo {

using detail::halo::Face;

/// Some of a tensor's axes, from the innermost out.
using Order = std::vector<std::size_t>;

/// A part of a tensor, in elements.
struct Box {
  std::int64_t start = 0;
  Dimensions shape;
  Dimensions strides;

  explicit Box(const Tensor& whole) : shape(whole.shape), strides(whole.strides) {}

  /// Keeps `length` positions along an axis: `first`, and each next one `step` further.
  void narrow(std::size_t axis, std::int64_t first, std::int64_t length, std::int64_t step = 1);
  std::size_t count() const;
};

/// The axes along which a box of this shape has several positions, as `strides` has them in memory.
Order order_of(const Dimensions& shape, const Dimensions& strides);

/// The box as a row of bytes in that order, with axes merged wherever they are contiguous together.
Face face_of(const Box& box, const Order& order, std::size_t element_bytes);

}  // namespace peerloom::plan::halo
