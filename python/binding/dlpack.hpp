#pragma once

// The parts of DLPack 1.3 that nanobind keeps to itself or does not know: a tensor's flags, and the table of
// C functions through which PyTorch hands over a tensor and its stream with no call into Python.

#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>
#include <string>

#include "peerloom/types.hpp"

namespace peerloom::python::dlpack {

using Code = nanobind::dlpack::dtype_code;
using Place = nanobind::dlpack::device;
using Tensor = nanobind::dlpack::dltensor;
using Type = nanobind::dlpack::dtype;

inline constexpr int cpu = nanobind::device::cpu::value;
inline constexpr int cuda = nanobind::device::cuda::value;
inline constexpr int cuda_host = nanobind::device::cuda_host::value;
inline constexpr int cuda_managed = nanobind::device::cuda_managed::value;
inline constexpr int oneapi = nanobind::device::oneapi::value;

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

/// What a capsule named "dltensor_versioned" holds. One named "dltensor" begins with the `Tensor`.
struct Versioned {
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t copied = 2;

  Version version;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Tensor tensor;
};

/// What a type's `__dlpack_c_exchange_api__` holds. Its functions return 0, or set a Python exception.
struct Exchange {
  Version version;
  const Exchange* previous;
  void* allocate;
  void* take;
  void* give;
  int (*look_at)(void* object, Tensor* out);
  int (*current_stream)(int device_type, std::int32_t device_id, void** out);
};

constexpr Type make_type(Code code, std::size_t bytes) {
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * bytes), 1};
}

Type type_for(DataType type);
std::optional<DataType> data_type_for(Type type);
/// Such as "int16", and "cuda:1".
std::string describe(Type type);
std::string describe(Place place);

}  // namespace peerloom::python::dlpack
