#include "tensors.hpp"

#include <ATen/ops/empty.h>

namespace peerloom::adapter {

std::optional<DataType> data_type_for(at::ScalarType type) {
  switch (type) {
    case at::kDouble: return DataType::float64;
    case at::kFloat: return DataType::float32;
    case at::kHalf: return DataType::float16;
    case at::kBFloat16: return DataType::bfloat16;
    case at::kChar: return DataType::int8;
    case at::kByte: return DataType::uint8;
    case at::kInt: return DataType::int32;
    case at::kUInt32: return DataType::uint32;
    case at::kLong: return DataType::int64;
    case at::kUInt64: return DataType::uint64;
    case at::kFloat8_e4m3fn: return DataType::float8_e4m3;
    case at::kFloat8_e5m2: return DataType::float8_e5m2;
    default: return std::nullopt;
  }
}

at::Tensor packed(const at::Tensor& tensor) {
  return is_packed(tensor) ? tensor : packed_room(tensor).copy_(tensor);
}

at::Tensor packed_room(const at::Tensor& tensor) {
  return is_packed(tensor) ? tensor : at::empty(tensor.sizes(), tensor.options());
}

void write_back(const at::Tensor& tensor, const at::Tensor& room) {
  if (!room.is_same(tensor)) tensor.copy_(room.view(tensor.sizes()));
}

at::Tensor apart_from(const at::Tensor& input, const at::Tensor& output,
                      std::optional<std::ptrdiff_t> in_place_at) {
  const auto distance = reinterpret_cast<std::intptr_t>(input.const_data_ptr()) -
                        reinterpret_cast<std::intptr_t>(output.const_data_ptr());
  const bool overlap = distance < static_cast<std::ptrdiff_t>(output.nbytes()) &&
                       -distance < static_cast<std::ptrdiff_t>(input.nbytes());
  return overlap && distance != in_place_at ? input.clone() : input;
}

View view_of(const at::Tensor& tensor) {
  if (const auto type = data_type_for(tensor.scalar_type()))
    return {tensor.data_ptr(), static_cast<std::size_t>(tensor.numel()), *type};
  return {tensor.data_ptr(), tensor.nbytes(), DataType::uint8};
}

std::size_t units_of(const at::Tensor& tensor) {
  return data_type_for(tensor.scalar_type()) ? 1 : tensor.itemsize();
}

}  // namespace peerloom::adapter
