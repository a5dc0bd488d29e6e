#include "dlpack.hpp"

#include <fmt/core.h>

#include "base/names.hpp"

namespace peerloom::python::dlpack {

Type type_for(DataType type) {
  Code code = Code::Float;
  switch (type) {
    case DataType::float64:
    case DataType::float32:
    case DataType::float16: break;
    case DataType::bfloat16: code = Code::Bfloat; break;
    case DataType::int8:
    case DataType::int32:
    case DataType::int64: code = Code::Int; break;
    case DataType::uint8:
    case DataType::uint32:
    case DataType::uint64: code = Code::UInt; break;
    case DataType::float8_e4m3: code = Code::Float8_E4M3FN; break;
    case DataType::float8_e5m2: code = Code::Float8_E5M2; break;
  }
  return make_type(code, size_of(type));
}

std::optional<DataType> data_type_for(Type type) {
  for (const DataType candidate : values_of<DataType>()) {
    if (type_for(candidate) == type) return candidate;
  }
  return std::nullopt;
}

std::string describe(Type type) {
  if (const auto known = data_type_for(type)) return std::string(name_of(*known));
  switch (type.lanes == 1 ? static_cast<Code>(type.code) : Code::Bfloat) {
    case Code::Int: return fmt::format("int{}", type.bits);
    case Code::UInt: return fmt::format("uint{}", type.bits);
    case Code::Float: return fmt::format("float{}", type.bits);
    case Code::Complex: return fmt::format("complex{}", type.bits);
    case Code::Bool: return "bool";
    default: return fmt::format("DLPack's type {} ({} x {} bits)", type.code, type.lanes, type.bits);
  }
}

std::string describe(Place place) {
  switch (place.device_type) {
    case cpu:
    case cuda_host: return "the host";
    case cuda:
    case cuda_managed: return fmt::format("cuda:{}", place.device_id);
    case oneapi: return fmt::format("sycl:{}", place.device_id);
    default: return fmt::format("DLPack's device type {}", place.device_type);
  }
}

}  // namespace peerloom::python::dlpack
