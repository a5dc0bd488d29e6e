#pragma once

#include <array>
#include <forward_list>
#include <utility>

#include "borrowed.hpp"
#include "peerloom/device.hpp"
#include "peerloom/halo_options.hpp"
#include "peerloom/tensor.hpp"

namespace peerloom::python {

/// What a call does with an array.
enum class Access : std::uint8_t { read, write };
/// A call that only moves elements takes those of any type, as bytes. One that sums takes complex numbers
/// too.
enum class Arithmetic : std::uint8_t { none, sums, any };

/// From None, an address, or a stream of PyTorch's, CuPy's or cuda.core's.
std::optional<Stream> stream_of(nb::handle stream);

/// The arrays of one call on a device: checks them, holds them, and settles the stream.
class Operands {
 public:
  /// `stream` is the call's argument.
  Operands(std::string_view call, const Device& device, nb::handle stream);

  /// Each throws an `InvalidArgument` that names `role`.
  const Borrowed& borrow(std::string_view role, nb::handle object, Access access);
  View view(std::string_view role, nb::handle object, Access access,
            Arithmetic arithmetic = Arithmetic::none);
  /// Elements that go in parts get an axis for those. `grid` is that of a halo, whose axes keep their
  /// meaning.
  Tensor tensor(std::string_view role, nb::handle object, Access access,
                Arithmetic arithmetic = Arithmetic::any, std::span<const HaloAxis> grid = {});
  /// Either may be None, and they may be one object. They have one type.
  std::pair<ConstView, View> input_and_output(nb::handle input, nb::handle output, Arithmetic arithmetic,
                                              std::string_view input_role = "the input",
                                              std::string_view output_role = "the output");
  /// The destination and the source, either of which may be on the host.
  std::pair<View, ConstView> for_copy(nb::handle to, nb::handle from);
  /// For a call that copies them to the device by itself.
  void welcome_host_arrays() { host_is_welcome_ = true; }
  /// How many elements of the latest view make one of its array's.
  std::size_t units() const { return units_; }

  /// The one that was given, or else the current one of the arrays' library. With none, the call is to return
  /// when it is done. Whichever it is, it comes after what the arrays' libraries have enqueued.
  std::optional<Stream> stream(bool default_stream_is_shared = false);
  /// Calls `keep` with each array that could be freed before work on the stream has used it.
  template <class Keep>
  void each_at_risk(Stream stream, const Keep& keep) {
    each([&](const Borrowed& array) {
      const std::optional<Stream> current = array.current_stream();
      if (!current || current->native != stream.native) keep(array.object());
    });
  }

 private:
  template <class Visit>
  void each(const Visit& visit) {
    for (const std::optional<Borrowed>& array : first_) {
      if (array) visit(*array);
    }
    for (const Borrowed& array : rest_) visit(array);
  }
  /// The type that the elements travel as. It sets `units_`.
  DataType type_of(std::string_view role, const Borrowed& array, Arithmetic arithmetic);
  View view_of(std::string_view role, const Borrowed& array, Arithmetic arithmetic);

  std::string_view call_;
  dlpack::Place place_;
  bool has_streams_;
  std::optional<Stream> given_;
  bool host_is_welcome_ = false;
  bool has_host_array_ = false;
  std::size_t units_ = 1;
  /// Most calls have no more, and so allocate nothing.
  std::array<std::optional<Borrowed>, 2> first_;
  std::forward_list<Borrowed> rest_;
};

}  // namespace peerloom::python
