#include "operand.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "array.hpp"

namespace peerloom::python {
namespace {

bool is_at(const Borrowed& array, dlpack::Place place) {
  if (array.place().device_type == dlpack::cuda_managed) return place.device_type == dlpack::cuda;
  if (place.device_type == dlpack::cpu) return array.on_host();
  return array.place().device_type == place.device_type && array.place().device_id == place.device_id;
}

std::vector<std::int64_t> strides_of(const Borrowed& array) {
  std::vector<std::int64_t> strides(array.shape().size());
  for (std::size_t axis = 0; axis < strides.size(); ++axis) strides[axis] = array.stride(axis);
  return strides;
}

[[noreturn]] void refuse_type(std::string_view call, std::string_view role, const Borrowed& array) {
  refuse(call, fmt::format("{} is of {}, but the types that this takes are {}", role,
                           dlpack::describe(array.type()), fmt::join(Names<DataType>::all, ", ")));
}

/// The new axis comes after those that the grid counts from the first, and before those from the last.
Tensor in_parts(std::string_view call, const Tensor& whole, std::int64_t parts,
                std::span<const HaloAxis> grid) {
  const auto axes = static_cast<int>(whole.shape.size());
  int earliest = 0;
  int place = axes;
  for (const HaloAxis& split : grid) {
    if (split.axis < -axes || split.axis >= axes)
      refuse(call, fmt::format("an array with {} axes has no axis {}", axes, split.axis));
    if (split.axis >= 0) earliest = std::max(earliest, split.axis + 1);
    if (split.axis < 0) place = std::min(place, axes + split.axis);
  }
  if (place < earliest) refuse(call, "for an array of this type, count all `axes` from the same end");
  std::vector<std::int64_t> shape(whole.shape.begin(), whole.shape.end());
  std::vector<std::int64_t> strides(whole.strides.begin(), whole.strides.end());
  for (std::int64_t& stride : strides) stride *= parts;
  shape.insert(shape.begin() + place, parts);
  strides.insert(strides.begin() + place, 1);
  return {whole.data, whole.type, Dimensions(shape), Dimensions(strides)};
}

}  // namespace

std::optional<Stream> stream_of(nb::handle stream) {
  if (stream.is_none()) return std::nullopt;
  nb::object handle = nb::borrow(stream);
  if (!nb::isinstance<nb::int_>(stream)) {
    if (nb::hasattr(stream, "__cuda_stream__")) handle = stream.attr("__cuda_stream__")()[1];
    for (const char* name : {"cuda_stream", "sycl_queue", "ptr"}) {
      if (handle.is(stream)) handle = nb::getattr(stream, name, stream);
    }
  }
  std::uintptr_t address = 0;
  if (nb::isinstance<nb::bool_>(handle) || !nb::try_cast(handle, address))
    refuse("stream", fmt::format("{} is neither a stream nor the address of one", nb::repr(stream).c_str()));
  return Stream{reinterpret_cast<void*>(address)};
}

Operands::Operands(std::string_view call, const Device& device, nb::handle stream)
    : call_(call),
      place_(place_of(device)),
      has_streams_(device.backend() != Backend::cpu),
      given_(stream_of(stream)) {}

const Borrowed& Operands::borrow(std::string_view role, nb::handle object, Access access) {
  const Borrowed& array = !first_[0]   ? first_[0].emplace(call_, role, object)
                          : !first_[1] ? first_[1].emplace(call_, role, object)
                                       : rest_.emplace_front(call_, role, object);
  if (access == Access::write && array.read_only()) refuse(call_, fmt::format("{} is read-only", role));
  if (is_at(array, place_)) return array;
  if (!host_is_welcome_ || !array.on_host()) {
    refuse(call_, fmt::format("{} is on {}, but this call runs on {}", role, dlpack::describe(array.place()),
                              dlpack::describe(place_)));
  }
  has_host_array_ = true;
  return array;
}

DataType Operands::type_of(std::string_view role, const Borrowed& array, Arithmetic arithmetic) {
  std::optional<DataType> type = dlpack::data_type_for(array.type());
  units_ = 1;
  if (!type && arithmetic == Arithmetic::none) {
    type = DataType::uint8;
    units_ = array.element_bytes();
  } else if (!type && arithmetic == Arithmetic::sums &&
             array.type().code == static_cast<int>(dlpack::Code::Complex)) {
    type = dlpack::data_type_for(dlpack::make_type(dlpack::Code::Float, array.element_bytes() / 2));
    units_ = 2;
  }
  if (!type) refuse_type(call_, role, array);
  return *type;
}

View Operands::view_of(std::string_view role, const Borrowed& array, Arithmetic arithmetic) {
  if (!array.is_contiguous()) {
    refuse(call_,
           fmt::format("{} is not contiguous in row-major order: its shape is ({}) and its strides are ({})",
                       role, fmt::join(array.shape(), ", "), fmt::join(strides_of(array), ", ")));
  }
  const DataType type = type_of(role, array, arithmetic);
  return {array.data(), array.count() * units_, type};
}

View Operands::view(std::string_view role, nb::handle object, Access access, Arithmetic arithmetic) {
  return view_of(role, borrow(role, object, access), arithmetic);
}

Tensor Operands::tensor(std::string_view role, nb::handle object, Access access, Arithmetic arithmetic,
                        std::span<const HaloAxis> grid) {
  const Borrowed& array = borrow(role, object, access);
  const DataType type = type_of(role, array, arithmetic);
  Tensor tensor{array.data(), type, Dimensions(array.shape()), Dimensions(array.shape())};
  for (std::size_t axis = 0; axis < tensor.strides.size(); ++axis) tensor.strides[axis] = array.stride(axis);
  return units_ == 1 ? tensor : in_parts(call_, tensor, static_cast<std::int64_t>(units_), grid);
}

std::pair<ConstView, View> Operands::input_and_output(nb::handle input, nb::handle output,
                                                      Arithmetic arithmetic, std::string_view input_role,
                                                      std::string_view output_role) {
  if (input.is_none() && output.is_none()) refuse(call_, "it needs an array, not None");
  if (output.is_none()) return {view(input_role, input, Access::read, arithmetic), {}};
  if (input.is(output)) output_role = "the array";
  const Borrowed& target = borrow(output_role, output, Access::write);
  const View to = view_of(output_role, target, arithmetic);
  if (input.is(output)) return {to, to};
  if (input.is_none()) return {{}, to};
  const Borrowed& source = borrow(input_role, input, Access::read);
  if (source.type() != target.type()) {
    refuse(call_, fmt::format("{} is {}, but {} is {}", input_role, dlpack::describe(source.type()),
                              output_role, dlpack::describe(target.type())));
  }
  return {view_of(input_role, source, arithmetic), to};
}

std::pair<View, ConstView> Operands::for_copy(nb::handle to, nb::handle from) {
  host_is_welcome_ = true;
  const auto [source, target] = input_and_output(from, to, Arithmetic::none, "the source", "the destination");
  return {target, source};
}

std::optional<Stream> Operands::stream(bool default_stream_is_shared) {
  if (!has_streams_) return std::nullopt;
  std::optional<Stream> chosen = given_;
  // The host would not know when its array is safe to touch.
  if (!chosen && !has_host_array_) {
    each([&](const Borrowed& array) {
      if (!chosen) chosen = array.current_stream();
    });
    // Behind one another on it, two ranks' kernels would wait for each other.
    if (chosen && chosen->native == nullptr && default_stream_is_shared) chosen.reset();
  }
  const Stream next = chosen.value_or(Stream{});
  each([&](const Borrowed& array) {
    const std::optional<Stream> current = array.current_stream();
    if (!current || current->native != next.native) array.order_before(next);
  });
  return chosen;
}

}  // namespace peerloom::python
