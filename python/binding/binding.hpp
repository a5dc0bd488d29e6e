#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <string>
#include <string_view>

#include "base/names.hpp"
#include "peerloom/options.hpp"

namespace peerloom::python {

namespace nb = nanobind;
using namespace nb::literals;

void bind_errors();
void bind_arrays(nb::module_& module);
void bind_plans(nb::module_& module);
void bind_bundles(nb::module_& module);
void bind_groups(nb::module_& module);
void bind_halos(nb::module_& module);
void bind_peer_pools(nb::module_& module);
void bind_gemm(nb::module_& module);
void bind_tuner(nb::module_& module);

/// Throws an `InvalidArgument`.
[[noreturn]] void refuse(std::string_view call, std::string_view reason);
/// The `peerloom.Error` that stands for one of the library's.
nb::object exception_for(const Error& error);

/// From the keywords of `peerloom.init`. None leaves an option empty.
Options options_of(const nb::dict& keywords);
/// From a number or a `datetime.timedelta`.
std::chrono::duration<double> seconds_of(std::string_view name, nb::handle time);
/// From a str, bytes or path-like object.
std::string path_of(nb::handle path);

/// The stubs call it a `tuple[Element, ...]`.
template <class Element, class Range>
nb::typed<nb::tuple, Element, nb::ellipsis> tuple_of(const Range& values) {
  return nb::tuple(nb::cast(std::vector(values.begin(), values.end())));
}

}  // namespace peerloom::python
