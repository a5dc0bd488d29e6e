#include "plan/halo/box.hpp"

#include <algorithm>
#include <cstdlib>

namespace peerloom::plan::halo {

using detail::u64;
using detail::halo::i64;

static_assert(Face::most_axes == max_dimensions + 1);

void Box::narrow(std::size_t axis, std::int64_t first, std::int64_t length, std::int64_t step) {
  start += first * strides[axis];
  shape[axis] = length;
  strides[axis] *= step;
}

std::size_t Box::count() const {
  std::size_t elements = 1;
  for (const std::int64_t extent : shape) elements *= static_cast<std::size_t>(extent);
  return elements;
}

Order order_of(const Dimensions& shape, const Dimensions& strides) {
  Order order;
  if (std::ranges::count(shape, 0) != 0) return order;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] > 1) order.push_back(axis);
  }
  std::ranges::stable_sort(order, {}, [&](std::size_t axis) { return std::abs(strides[axis]); });
  return order;
}

Face face_of(const Box& box, const Order& order, std::size_t element_bytes) {
  const auto element = static_cast<i64>(element_bytes);
  Face face{
      .start = box.start * element, .axes = 1, .alignment = 0, .extents = {element_bytes}, .strides = {1}};
  for (const std::size_t axis : order) {
    if (box.shape[axis] == 1) continue;
    const i64 stride = box.strides[axis] * element;
    const unsigned last = face.axes - 1;
    if (stride == face.strides[last] * static_cast<i64>(face.extents[last])) {
      face.extents[last] *= static_cast<u64>(box.shape[axis]);
    } else {
      face.extents[face.axes] = static_cast<u64>(box.shape[axis]);
      face.strides[face.axes++] = stride;
    }
  }
  u64 bits = 16 | static_cast<u64>(face.start) | face.extents[0];
  for (unsigned axis = 1; axis < face.axes; ++axis) bits |= static_cast<u64>(face.strides[axis]);
  face.alignment = static_cast<unsigned>(bits & (0 - bits));
  return face;
}

}  // namespace peerloom::plan::halo
