#include "base/tensor.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "peerloom/error.hpp"

namespace peerloom {
namespace {

/// More than any machine has, and small enough that sums of a few cannot overflow.
constexpr std::int64_t most_bytes = std::int64_t{1} << 56;

bool product_fits(std::int64_t a, std::int64_t b, std::int64_t& product) {
  return !__builtin_mul_overflow(a, b, &product) && product <= most_bytes && product >= -most_bytes;
}

}  // namespace

Dimensions::Dimensions(std::span<const std::int64_t> values) : size_(values.size()) {
  if (size_ > max_dimensions)
    throw InvalidArgument(fmt::format("a tensor has up to {} axes, not {}", max_dimensions, size_));
  std::ranges::copy(values, values_.begin());
}

Dimensions strides_of(const Dimensions& shape, Layout layout) {
  if (!is_named(layout)) throw InvalidArgument(fmt::format("{} is not a layout", static_cast<int>(layout)));
  const bool channels_last = layout == Layout::channels_last;
  if (channels_last && shape.size() < 3)
    throw InvalidArgument(
        fmt::format("channels_last needs 3 axes or more, not the shape {}", describe(shape)));
  Dimensions strides = shape;
  std::int64_t stride = 1;
  const auto place = [&](std::size_t axis) {
    strides[axis] = stride;
    if (shape[axis] < 0 || !product_fits(stride, std::max<std::int64_t>(shape[axis], 1), stride))
      throw InvalidArgument(fmt::format("no tensor can have the shape {}", describe(shape)));
  };
  if (channels_last) place(1);
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (!channels_last || axis != 1) place(axis);
  }
  return strides;
}

Tensor Tensor::slice(int axis, std::int64_t first, std::int64_t length) const {
  reach_of("slice", *this);
  const std::size_t along = axis_of("slice", *this, axis);
  if (first < 0 || length < 0 || first > shape[along] - length) {
    throw InvalidArgument(fmt::format("slice: axis {} of the shape {} has no {} positions from {}", axis,
                                      describe(shape), length, first));
  }
  Tensor part = *this;
  part.shape[along] = length;
  if (length != 0 && data != nullptr)
    part.data =
        static_cast<std::byte*>(data) + first * strides[along] * static_cast<std::int64_t>(size_of(type));
  return part;
}

Reach reach_of(std::string_view call, const Tensor& tensor) {
  const auto element = static_cast<std::int64_t>(size_of(tensor.type));
  if (element == 0)
    throw InvalidArgument(fmt::format("{}: {} is not a type", call, static_cast<int>(tensor.type)));
  bool possible = tensor.shape.size() == tensor.strides.size();
  std::int64_t dense = element;
  Reach reach{.bytes = size_of(tensor.type)};
  for (std::size_t axis = 0; possible && axis < tensor.shape.size(); ++axis) {
    const std::int64_t extent = std::max<std::int64_t>(tensor.shape[axis], 1);
    std::int64_t span = 0;
    possible = tensor.shape[axis] >= 0 && product_fits(dense, extent, dense) &&
               product_fits(tensor.strides[axis], element, span) && product_fits(span, extent - 1, span);
    if (!possible) break;
    reach.bytes += static_cast<std::size_t>(std::abs(span));
    if (span < 0) reach.below += static_cast<std::size_t>(-span);
  }
  if (!possible) {
    throw InvalidArgument(fmt::format("{}: no tensor can have the shape {} and the strides {}", call,
                                      describe(tensor.shape), describe(tensor.strides)));
  }
  return std::ranges::count(tensor.shape, 0) != 0 ? Reach{} : reach;
}

bool overlaps_itself(const Tensor& tensor, const Reach& reach) {
  if (reach.bytes == 0) return false;
  std::size_t dense = size_of(tensor.type);
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    dense *= static_cast<std::size_t>(tensor.shape[axis]);
    if (tensor.shape[axis] == 1) continue;
    const std::int64_t step = std::abs(tensor.strides[axis]);
    if (step == 0) return true;
    for (std::size_t other = 0; other < tensor.shape.size(); ++other) {
      const std::int64_t leap = std::abs(tensor.strides[other]);
      if (other != axis && tensor.shape[other] > 1 && leap % step == 0 && leap / step < tensor.shape[axis])
        return true;
    }
  }
  return dense > reach.bytes;
}

std::size_t axis_of(std::string_view call, const Tensor& tensor, int axis) {
  const auto axes = static_cast<int>(tensor.shape.size());
  if (axis < -axes || axis >= axes)
    throw InvalidArgument(fmt::format("{}: the shape {} has no axis {}", call, describe(tensor.shape), axis));
  return static_cast<std::size_t>(axis < 0 ? axis + axes : axis);
}

std::string describe(const Dimensions& dimensions) {
  return fmt::format("[{}]", fmt::join(dimensions.begin(), dimensions.end(), ", "));
}

}  // namespace peerloom
