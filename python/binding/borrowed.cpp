#include "borrowed.hpp"

#include <fmt/core.h>

#include <bit>

#include "array.hpp"

namespace peerloom::python {
namespace {

using dlpack::Code;

static_assert(std::endian::native == std::endian::little && sizeof(Py_ssize_t) == sizeof(std::int64_t));

/// Null if the type has no table of functions that this code knows.
const dlpack::Exchange* exchange_of(nb::handle type) {
  static PyObject* latest_type = nullptr;
  static const dlpack::Exchange* latest = nullptr;
  if (type.ptr() == latest_type) return latest;
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* table =
      static_cast<const dlpack::Exchange*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (table != nullptr && table->version.major != 1) table = table->previous;
  if (table == nullptr || table->look_at == nullptr) return nullptr;
  Py_XSETREF(latest_type, type.inc_ref().ptr());
  return latest = table;
}

/// From the notation of Python's `struct`.
std::optional<Code> code_of_format(std::string_view format) {
  if (format.starts_with('@') || format.starts_with('=') || format.starts_with('<')) format.remove_prefix(1);
  if (format == "Zf" || format == "Zd") return Code::Complex;
  const auto among = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
  };
  if (among("fde")) return Code::Float;
  if (among("bhilqn")) return Code::Int;
  if (among("BHILQNc")) return Code::UInt;
  if (among("?")) return Code::Bool;
  return std::nullopt;
}

/// The types that ml_dtypes adds to NumPy, which neither DLPack nor the buffer protocol get out of it.
std::optional<Code> code_of_added_type(nb::handle array) {
  const nb::object scalar = nb::getattr(nb::getattr(array, "dtype", nb::none()), "type", nb::none());
  if (!scalar.is_type()) return std::nullopt;
  const std::string_view name = reinterpret_cast<PyTypeObject*>(scalar.ptr())->tp_name;
  if (name.ends_with("bfloat16")) return Code::Bfloat;
  if (name.ends_with("float8_e4m3fn")) return Code::Float8_E4M3FN;
  if (name.ends_with("float8_e5m2")) return Code::Float8_E5M2;
  return std::nullopt;
}

/// PyTorch conjugates and negates by a flag, which DLPack does not carry.
bool is_lazy_view(const Borrowed& array) {
  const auto holds = [&](const char* name) {
    const nb::object method = nb::getattr(array.object(), name, nb::none());
    return !method.is_none() && method().is(Py_True);
  };
  if (array.type().code == static_cast<int>(Code::Complex)) return holds("is_conj") || holds("is_neg");
  // Asking is slow, and a real one is the imaginary part of a conjugate, so its elements lie apart.
  return (array.count() == 1 || !array.is_contiguous()) && holds("is_neg");
}

[[noreturn]] void refuse_raised(std::string_view call, std::string_view role,
                                const nb::python_error& raised) {
  refuse(call, fmt::format("{} cannot be used in place: {}", role, nb::str(raised.value()).c_str()));
}

}  // namespace

Borrowed::Borrowed(std::string_view call, std::string_view role, nb::handle object) : object_(object) {
  buffer_.obj = nullptr;
  if (nb::isinstance<Array>(object)) {
    Array& array = *nb::inst_ptr<Array>(object);
    Tensor& own = array.tensor;
    tensor_ = {
        own.data,      place_of(array.device), static_cast<int>(own.shape.size()), dlpack::type_for(own.type),
        &own.shape[0], &own.strides[0]};
    return;
  }
  if (PyObject_CheckBuffer(object.ptr()) != 0 && from_buffer(call, role)) return;
  exchange_ = exchange_of(object.type());
  if (exchange_ == nullptr) {
    from_capsule(call, role);
  } else if (exchange_->look_at(object.ptr(), &tensor_) != 0) {
    refuse_raised(call, role, nb::python_error());
  }
  if (is_lazy_view(*this))
    refuse(call,
           fmt::format("{} is a conjugate or negative view; use resolve_conj() or resolve_neg()", role));
  if (std::size_t{type().bits} * type().lanes % 8 != 0)
    refuse(call,
           fmt::format("{} is of {}, whose elements are not whole bytes", role, dlpack::describe(type())));
}

Borrowed::~Borrowed() {
  if (buffer_.obj != nullptr) PyBuffer_Release(&buffer_);
}

bool Borrowed::from_buffer(std::string_view call, std::string_view role) {
  std::optional<Code> code;
  if (PyObject_GetBuffer(object_.ptr(), &buffer_, PyBUF_RECORDS_RO) == 0) {
    code = code_of_format(buffer_.format != nullptr ? buffer_.format : "B");
  } else {
    PyErr_Clear();
    code = code_of_added_type(object_);
    if (!code) return false;
    if (PyObject_GetBuffer(object_.ptr(), &buffer_, PyBUF_STRIDED_RO) != 0) throw nb::python_error();
  }
  tensor_ = {buffer_.buf,   {dlpack::cpu, 0},
             buffer_.ndim,  dlpack::make_type(code.value_or(Code::UInt), buffer_.itemsize),
             buffer_.shape, buffer_.strides};
  read_only_ = buffer_.readonly != 0;
  bool whole = true;
  for (int axis = 0; code && buffer_.strides != nullptr && axis < buffer_.ndim; ++axis)
    whole = whole && (buffer_.shape[axis] < 2 || (buffer_.strides[axis] & (buffer_.itemsize - 1)) == 0);
  if (code && whole) return true;
  const std::string reason =
      code ? fmt::format("the strides of {} are not whole elements", role)
           : fmt::format(
                 "{} has elements of the format '{}', which are not numbers in this machine's byte order",
                 role, buffer_.format);
  PyBuffer_Release(&buffer_);
  refuse(call, reason);
}

void Borrowed::from_capsule(std::string_view call, std::string_view role) {
  const nb::object method = nb::getattr(object_, "__dlpack__", nb::none());
  if (method.is_none()) {
    refuse(call,
           fmt::format("{} must be an array with DLPack or the buffer protocol, such as NumPy's, not {}",
                       role, nb::inst_name(object_).c_str()));
  }
  try {
    // On CUDA this asks for no ordering, which is left to `order_before`.
    const int kind = nb::cast<int>(nb::int_(object_.attr("__dlpack_device__")()[0]));
    const nb::object stream =
        kind == dlpack::cuda || kind == dlpack::cuda_managed ? nb::cast(-1) : nb::none();
    try {
      capsule_ = method("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 1));
    } catch (const nb::python_error& raised) {
      if (!raised.matches(PyExc_TypeError)) throw;
      capsule_ = method("stream"_a = stream);
    }
  } catch (const nb::python_error& raised) {
    if (!raised.matches(PyExc_Exception)) throw;
    refuse_raised(call, role, raised);
  }
  // The capsule keeps its name, and so still frees what it holds.
  if (PyCapsule_IsValid(capsule_.ptr(), "dltensor") != 0) {
    tensor_ = *static_cast<const dlpack::Tensor*>(PyCapsule_GetPointer(capsule_.ptr(), "dltensor"));
    return;
  }
  const auto* held =
      static_cast<const dlpack::Versioned*>(PyCapsule_GetPointer(capsule_.ptr(), "dltensor_versioned"));
  if (held == nullptr) refuse_raised(call, role, nb::python_error());
  if (held->version.major != 1)
    refuse(call, fmt::format("{} speaks DLPack {}, and Peerloom speaks 1", role, held->version.major));
  tensor_ = held->tensor;
  read_only_ = (held->flags & (dlpack::Versioned::read_only | dlpack::Versioned::copied)) != 0;
}

std::int64_t Borrowed::stride(std::size_t axis) const {
  if (tensor_.strides == nullptr) {
    std::int64_t dense = 1;
    for (const std::int64_t length : shape().subspan(axis + 1)) dense *= length;
    return dense;
  }
  if (buffer_.obj == nullptr) return tensor_.strides[axis];
  return tensor_.strides[axis] >> std::countr_zero(static_cast<std::size_t>(buffer_.itemsize));
}

std::size_t Borrowed::count() const {
  std::size_t count = 1;
  for (const std::int64_t length : shape()) count *= static_cast<std::size_t>(length);
  return count;
}

bool Borrowed::is_contiguous() const {
  std::int64_t dense = 1;
  bool contiguous = true;
  for (std::size_t axis = shape().size(); axis-- > 0; dense *= shape()[axis])
    contiguous = contiguous && (shape()[axis] == 1 || stride(axis) == dense);
  return contiguous || dense == 0;
}

std::optional<Stream> Borrowed::current_stream() const {
  if (on_host()) return std::nullopt;
  Stream stream;
  if (exchange_ != nullptr && place().device_type == dlpack::cuda) {
    if (exchange_->current_stream(dlpack::cuda, place().device_id, &stream.native) != 0)
      throw nb::python_error();
    return stream;
  }
  if (!capsule_.is_valid()) return std::nullopt;
  // CuPy names its current stream here, with 1 for the default one.
  const nb::object interface = nb::getattr(object_, "__cuda_array_interface__", nb::none());
  std::uintptr_t handle = 0;
  if (interface.is_none() || !nb::try_cast(interface.attr("get")("stream"), handle)) return std::nullopt;
  return Stream{reinterpret_cast<void*>(handle == 1 ? 0 : handle)};
}

void Borrowed::order_before(Stream stream) const {
  if (on_host() || (exchange_ == nullptr && !capsule_.is_valid())) return;
  if (place().device_type == dlpack::oneapi) {
    nb::module_::import_("torch").attr("xpu").attr("current_stream")(place().device_id).attr("synchronize")();
    return;
  }
  const auto handle = reinterpret_cast<std::uintptr_t>(stream.native);
  // PyTorch exports no tensor that needs a gradient.
  const nb::object array = nb::hasattr(object_, "detach") ? object_.attr("detach")() : nb::borrow(object_);
  array.attr("__dlpack__")("stream"_a = handle == 0 ? 1 : handle);
}

}  // namespace peerloom::python
