#include "array.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "operand.hpp"

namespace peerloom::python {
namespace {

nb::object export_array(nb::handle_t<Array> self, const nb::kwargs& keywords) {
  const auto& [tensor, device, window, offset, buffer] = nb::cast<const Array&>(self);
  const std::vector<std::size_t> shape(tensor.shape.begin(), tensor.shape.end());
  const dlpack::Place place = place_of(device);
  nb::ndarray<nb::array_api> view(tensor.data, shape.size(), shape.data(), self, tensor.strides.begin(),
                                  dlpack::type_for(tensor.type), place.device_type, place.device_id);
  // Nothing is pending on an array but what the caller has enqueued, on streams of its own choice.
  if (keywords.contains("stream")) nb::del(keywords["stream"]);
  return view.cast(nb::rv_policy::reference).attr("__dlpack__")(**keywords);
}

Array peer_of(const Array& array, int rank) {
  if (!array.window)
    refuse("peer", "the array is not symmetric: make it with Group.empty or Group.rendezvous");
  Array view = array;
  view.tensor.data = static_cast<std::byte*>(array.window->peer(rank)) + array.offset;
  return view;
}

Array subscript(const Array& array, nb::handle index) {
  const Tensor& whole = array.tensor;
  const nb::tuple indices =
      nb::isinstance<nb::tuple>(index) ? nb::borrow<nb::tuple>(index) : nb::make_tuple(index);
  if (indices.size() > whole.shape.size()) throw nb::index_error("the array has fewer axes than indices");
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::int64_t first = 0;
  for (std::size_t axis = 0; axis < whole.shape.size(); ++axis) {
    const std::int64_t length = whole.shape[axis];
    std::int64_t position = 0;
    if (axis >= indices.size()) {
      shape.push_back(length);
      strides.push_back(whole.strides[axis]);
    } else if (nb::isinstance<nb::slice>(indices[axis])) {
      const auto [start, stop, step, count] = nb::borrow<nb::slice>(indices[axis]).compute(length);
      position = count == 0 ? 0 : start;
      shape.push_back(static_cast<std::int64_t>(count));
      strides.push_back(whole.strides[axis] * (count > 1 ? step : 1));
    } else if (!nb::try_cast(indices[axis], position)) {
      throw nb::type_error("an index is an integer or a slice; for more, view the array through DLPack");
    } else if (position < -length || position >= length) {
      throw nb::index_error(
          fmt::format("axis {} has no position {}: its length is {}", axis, position, length).c_str());
    }
    first += (position < 0 ? position + length : position) * whole.strides[axis];
  }
  const std::int64_t bytes = first * static_cast<std::int64_t>(size_of(whole.type));
  Array part = array;
  part.tensor = {static_cast<std::byte*>(whole.data) + bytes, whole.type, Dimensions(shape),
                 Dimensions(strides)};
  part.offset += static_cast<std::size_t>(bytes);
  return part;
}

/// `count` elements of the memory, from `first` after the array's own first.
Array span_of(const Array& array, std::int64_t first, std::int64_t count) {
  const std::int64_t bytes = first * static_cast<std::int64_t>(size_of(array.tensor.type));
  Array span = array;
  span.tensor = {static_cast<std::byte*>(array.tensor.data) + bytes, array.tensor.type, {count}, {1}};
  span.offset += static_cast<std::size_t>(bytes);
  return span;
}

void bind_array(nb::class_<Array>& type) {
  const auto numpy = [] { return nb::module_::import_("peerloom._numpy"); };
  type.def_prop_ro("shape", [](const Array& self) { return tuple_of<int>(self.tensor.shape); })
      .def_prop_ro(
          "strides", [](const Array& self) { return tuple_of<int>(self.tensor.strides); }, "In elements.")
      .def_prop_ro("dtype", [](const Array& self) { return name_of(self.tensor.type); })
      .def_prop_ro("itemsize", [](const Array& self) { return size_of(self.tensor.type); })
      .def_prop_ro("size",
                   [](const Array& self) { return bytes_of(self.tensor) / size_of(self.tensor.type); })
      .def_prop_ro("nbytes", [](const Array& self) { return bytes_of(self.tensor); })
      .def_prop_ro("device", [](const Array& self) { return self.device; })
      .def_prop_ro("is_symmetric", [](const Array& self) { return self.window.has_value(); })
      .def_prop_ro(
          "address", [](const Array& self) { return reinterpret_cast<std::uintptr_t>(self.tensor.data); },
          "Of the first element, as the device sees it.")
      .def("peer", peer_of, "rank"_a, "The same elements in the copy of a rank on this host.")
      .def("__getitem__", subscript, "index"_a, "A view, by integers and slices.")
      .def("_span", span_of, "first"_a, "count"_a)
      .def("__len__",
           [](const Array& self) {
             if (self.tensor.shape.size() == 0) throw nb::type_error("an array with no axes has no length");
             return self.tensor.shape[0];
           })
      .def(
          "to_numpy", [=](nb::handle_t<Array> self) { return numpy().attr("copy_of")(self); },
          nb::sig("def to_numpy(self) -> typing.Any"), "A copy on the host.")
      .def(
          "__array__",
          [=](nb::handle_t<Array> self, nb::handle dtype, std::optional<bool> copy) {
            return numpy().attr("as_array")(self, dtype, copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", export_array, nb::sig("def __dlpack__(self, **keywords: typing.Any) -> typing.Any"))
      .def("__dlpack_device__",
           [](const Array& self) {
             const dlpack::Place place = place_of(self.device);
             return nb::typed<nb::tuple, int, int>(nb::make_tuple(place.device_type, place.device_id));
           })
      .def("__getstate__",
           [](const Array&) {
             throw nb::type_error("an Array is a view of one rank's memory: pickle its to_numpy()");
           })
      .def("__repr__", [](const Array& self) {
        return fmt::format("Array(shape={}, dtype='{}', device='{}'{})",
                           nb::repr(tuple_of<int>(self.tensor.shape)).c_str(), name_of(self.tensor.type),
                           describe(self.device), self.window ? ", symmetric" : "");
      });
}

}  // namespace

dlpack::Place place_of(const Device& device) {
  if (device.backend() == Backend::cuda) return {dlpack::cuda, device.index()};
  if (device.backend() == Backend::sycl && device.is_gpu()) return {dlpack::oneapi, device.index()};
  return {dlpack::cpu, 0};
}

DataType data_type_of(nb::handle dtype) {
  std::string name = nb::str(nb::getattr(dtype, "__name__", dtype)).c_str();
  if (name.starts_with("torch.")) name.erase(0, name.find('.') + 1);
  return name == "float8_e4m3fn" ? DataType::float8_e4m3 : parse<DataType>("dtype", name);
}

Dimensions shape_of(nb::handle shape) {
  std::vector<std::int64_t> lengths;
  if (std::int64_t length = 0; PySequence_Check(shape.ptr()) == 0 && nb::try_cast(shape, length))
    return {length};
  if (!nb::try_cast(shape, lengths))
    refuse("shape", fmt::format("{} is neither an integer nor a sequence of them", nb::repr(shape).c_str()));
  return Dimensions(lengths);
}

Tensor blank_tensor(nb::handle shape, nb::handle dtype, bool channels_last) {
  const Dimensions lengths = shape_of(shape);
  return {nullptr, data_type_of(dtype), lengths,
          strides_of(lengths, channels_last ? Layout::channels_last : Layout::row_major)};
}

std::size_t bytes_of(const Tensor& dense) {
  std::size_t bytes = size_of(dense.type);
  for (const std::int64_t length : dense.shape) {
    if (length < 0 || __builtin_mul_overflow(bytes, length, &bytes))
      refuse("shape", fmt::format("no array can have the lengths {}", fmt::join(dense.shape, ", ")));
  }
  return bytes;
}

void bind_arrays(nb::module_& module) {
  nb::class_<Device> device(module, "Device", "One device of a backend. The CPU backend has one, the host.");
  nb::class_<Array> array(module, "Array",
                          "A view of memory that Peerloom has allocated, which it keeps alive.\n\n"
                          "NumPy, PyTorch and CuPy take it with no copy, through their `from_dlpack`.");
  bind_device(device);
  bind_array(array);
}

}  // namespace peerloom::python
