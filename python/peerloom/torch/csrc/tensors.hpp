#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "peerloom/types.hpp"

namespace peerloom::adapter {

std::optional<DataType> data_type_for(at::ScalarType type);

/// Whether the memory holds the tensor's values in row-major order, with no gaps.
inline bool is_packed(const at::Tensor& tensor) {
  return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

/// The tensor itself if it is packed, or else a copy that is.
at::Tensor packed(const at::Tensor& tensor);
/// The same, with unspecified values in place of a copy's. `write_back` then fills the tensor.
at::Tensor packed_room(const at::Tensor& tensor);
void write_back(const at::Tensor& tensor, const at::Tensor& room);

/// A packed `input`, or a copy of it if it overlaps `output` other than from `in_place_at` bytes after its
/// start.
at::Tensor apart_from(const at::Tensor& input, const at::Tensor& output,
                      std::optional<std::ptrdiff_t> in_place_at);

/// Of a packed tensor. Elements of a type that Peerloom does not have are bytes.
View view_of(const at::Tensor& tensor);
/// How many elements of such a view make one of the tensor's.
std::size_t units_of(const at::Tensor& tensor);

}  // namespace peerloom::adapter
