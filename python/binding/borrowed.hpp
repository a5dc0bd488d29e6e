#pragma once

#include <cstdint>
#include <span>

#include "binding.hpp"
#include "dlpack.hpp"

namespace peerloom::python {

/// The memory of any Python array, for the length of a call, with no copy. It is made and dropped with the
/// GIL held.
class Borrowed {
 public:
  /// Asks in the quickest way that the object's type has. Throws an `InvalidArgument` that starts with `call`
  /// and names `role` if it is no array.
  Borrowed(std::string_view call, std::string_view role, nb::handle object);
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed();

  nb::handle object() const { return object_; }
  void* data() const { return static_cast<std::byte*>(tensor_.data) + tensor_.byte_offset; }
  dlpack::Type type() const { return tensor_.dtype; }
  std::size_t element_bytes() const { return std::size_t{tensor_.dtype.bits} * tensor_.dtype.lanes / 8; }
  dlpack::Place place() const { return tensor_.device; }
  bool on_host() const {
    return place().device_type == dlpack::cpu || place().device_type == dlpack::cuda_host;
  }
  bool read_only() const { return read_only_; }

  std::span<const std::int64_t> shape() const {
    return {tensor_.shape, static_cast<std::size_t>(tensor_.ndim)};
  }
  /// In elements.
  std::int64_t stride(std::size_t axis) const;
  std::size_t count() const;
  /// Row-major, with no gaps.
  bool is_contiguous() const;

  /// The stream that the array's library is using on this thread, if it has streams and tells.
  std::optional<Stream> current_stream() const;
  /// Has the array's library make `stream` wait for its own work.
  void order_before(Stream stream) const;

 private:
  bool from_buffer(std::string_view call, std::string_view role);
  void from_capsule(std::string_view call, std::string_view role);

  nb::handle object_;
  dlpack::Tensor tensor_{};
  bool read_only_ = false;
  const dlpack::Exchange* exchange_ = nullptr;
  /// Its `obj` is null unless it is held. Its strides are in bytes.
  Py_buffer buffer_;
  nb::object capsule_;
};

}  // namespace peerloom::python
