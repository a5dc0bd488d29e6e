#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/arithmetic.hpp"
#include "base/names.hpp"
#include "peerloom/tensor.hpp"

namespace peerloom {

template <>
struct Names<Layout> {
  static constexpr auto all = std::to_array<std::string_view>({"row_major", "channels_last"});
};

/// The bytes from a tensor's lowest element to the end of its highest.
struct Reach {
  /// How many of them lie below `Tensor::data`.
  std::size_t below = 0;
  std::size_t bytes = 0;
};

/// Throws an `InvalidArgument` that starts with `call` unless type, shape and strides are possible.
Reach reach_of(std::string_view call, const Tensor& tensor);

/// Whether two indices are sure to name one element. The tensor has passed `reach_of`.
bool overlaps_itself(const Tensor& tensor, const Reach& reach);

inline bool overlap(ConstView a, ConstView b) {
  return a.count != 0 && b.count != 0 && address_of(a.data) < address_of(b.data) + b.bytes() &&
         address_of(b.data) < address_of(a.data) + a.bytes();
}

/// An axis that may count from the last, counted from the first. Throws as `reach_of` does.
std::size_t axis_of(std::string_view call, const Tensor& tensor, int axis);

/// "[1, 64, 338, 200]".
std::string describe(const Dimensions& dimensions);

}  // namespace peerloom
