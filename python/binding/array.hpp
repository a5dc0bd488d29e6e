#pragma once

#include "binding.hpp"
#include "dlpack.hpp"
#include "peerloom/device.hpp"
#include "peerloom/symmetric.hpp"
#include "peerloom/tensor.hpp"

namespace peerloom::python {

/// A view of Peerloom's own memory, which it keeps alive.
struct Array {
  Tensor tensor;
  Device device;
  /// Of a symmetric array, and of its peers' copies.
  std::optional<Window> window{};
  /// Where `tensor.data` is, in whichever rank's copy of the window.
  std::size_t offset = 0;
  Buffer buffer{};
};

void bind_device(nb::class_<Device>& type);
/// "cuda:0".
std::string describe(const Device& device);
/// Where DLPack says that a device's memory is. That of a SYCL device on the host's cores is the host's.
dlpack::Place place_of(const Device& device);

/// From a name, or a type of NumPy's or PyTorch's.
DataType data_type_of(nb::handle dtype);
/// From a number or a sequence of them.
Dimensions shape_of(nb::handle shape);
/// A tensor with no gaps and no memory yet, and how many bytes it needs.
Tensor blank_tensor(nb::handle shape, nb::handle dtype, bool channels_last);
std::size_t bytes_of(const Tensor& dense);

}  // namespace peerloom::python
