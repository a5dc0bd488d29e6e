#include <fmt/core.h>

#include "array.hpp"
#include "operand.hpp"

namespace peerloom::python {
namespace {

void copy_on(const Device& device, nb::handle to, nb::handle from, nb::handle stream) {
  Operands operands("copy", device, stream);
  const auto [target, source] = operands.for_copy(to, from);
  const std::optional<Stream> chosen = operands.stream();
  const nb::gil_scoped_release unlocked;
  device.copy(target, source, chosen);
}

}  // namespace

std::string describe(const Device& device) {
  return fmt::format("{}:{}", name_of(device.backend()), device.index());
}

void bind_device(nb::class_<Device>& type) {
  type.def(
          "__init__",
          [](Device* self, std::string_view backend, int index) {
            new (self) Device(parse<Backend>("backend", backend), index);
          },
          "backend"_a, "index"_a = 0, "Raises `Unavailable`, with the reason, if there is no such device.")
      .def_static(
          "count", [](std::string_view backend) { return Device::count(parse<Backend>("backend", backend)); },
          "backend"_a, "How many devices the backend has: 0 if it is unavailable.")
      .def_prop_ro("backend", [](const Device& self) { return name_of(self.backend()); })
      .def_prop_ro("index", &Device::index)
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("is_gpu", &Device::is_gpu, "False for the host's own cores, under whichever backend.")
      .def_prop_ro("target", &Device::target, "What kernels are compiled for, such as 'sm_90'.")
      .def("partition", &Device::partition, "compute_units"_a,
           "Splits a SYCL device into new sub-devices of so many compute units each.")
      .def(
          "empty",
          [](const Device& self, nb::handle shape, nb::handle dtype, bool channels_last) {
            Array array{blank_tensor(shape, dtype, channels_last), self};
            array.buffer = self.allocate(bytes_of(array.tensor));
            array.tensor.data = array.buffer.data();
            return array;
          },
          "shape"_a, "dtype"_a = "float32", nb::kw_only(), "channels_last"_a = false,
          "An array of this rank alone, with unspecified contents. `Group.rendezvous` can make it symmetric.")
      .def("copy", copy_on, "to"_a, "source"_a, nb::kw_only(), "stream"_a = nb::none(),
           "Copies between the host and the device, either way, or within either.")
      .def(
          "__eq__",
          [](const Device& self, nb::handle other) {
            return nb::isinstance<Device>(other) && self == nb::cast<const Device&>(other);
          },
          "other"_a.none())
      .def("__hash__", [](const Device& self) { return self.index() * 4 + static_cast<int>(self.backend()); })
      .def("__str__", describe)
      .def("__repr__", [](const Device& self) {
        return fmt::format("Device('{}', {})", name_of(self.backend()), self.index());
      });
}

}  // namespace peerloom::python
