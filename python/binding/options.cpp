#include <fmt/core.h>

#include <memory>

#include "binding.hpp"

namespace peerloom::python {
namespace {

template <class T>
T value_of(std::string_view name, nb::handle value) {
  T result{};
  if (!nb::try_cast(value, result)) refuse(name, fmt::format("it cannot be {}", nb::repr(value).c_str()));
  return result;
}

template <class Enum>
Enum choice_of(std::string_view name, nb::handle value) {
  return parse<Enum>(name, value_of<std::string>(name, value));
}

/// The library calls it, and drops it, on threads that do not hold the GIL.
std::function<void(const Error&)> callback_of(nb::handle function) {
  if (PyCallable_Check(function.ptr()) == 0) refuse("on_failure", "it must be a function of one argument");
  const std::shared_ptr<PyObject> held(function.inc_ref().ptr(), [](PyObject* object) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    Py_DECREF(object);
  });
  return [held](const Error& error) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    try {
      nb::handle(held.get())(exception_for(error));
    } catch (nb::python_error& raised) {
      raised.discard_as_unraisable(held.get());
    }
  };
}

void set(Options& options, std::string_view name, nb::handle value) {
  if (name == "backend") {
    options.backend = choice_of<Backend>(name, value);
  } else if (name == "device") {
    options.device = value_of<int>(name, value);
  } else if (name == "heap") {
    options.heap = choice_of<Heap>(name, value);
  } else if (name == "timeout") {
    options.timeout = seconds_of(name, value);
  } else if (name == "log") {
    options.log = choice_of<LogLevel>(name, value);
  } else if (name == "staging_bytes") {
    options.staging_bytes = value_of<std::size_t>(name, value);
  } else if (name == "max_blocks") {
    options.max_blocks = value_of<int>(name, value);
  } else if (name == "on_failure") {
    options.on_failure = callback_of(value);
  } else if (name == "cache_dir") {
    options.cache_dir = path_of(value);
  } else if (name == "cache_bytes") {
    options.cache_bytes = value_of<std::size_t>(name, value);
  } else if (name == "pose_hosts") {
    options.pose_hosts = nb::isinstance<nb::int_>(value) ? std::vector{value_of<int>(name, value)}
                                                         : value_of<std::vector<int>>(name, value);
  } else if (name == "secret") {
    if (!nb::isinstance<nb::str>(value)) refuse(name, "it must be a str");
    options.secret = nb::cast<std::string>(value);
  } else if (name == "store") {
    options.store = value_of<std::string>(name, value);
  } else if (name == "tuning") {
    options.tuning = path_of(value);
  } else if (name == "trace") {
    options.trace = path_of(value);
  } else if (name == "reduction_order") {
    options.reduction_order = choice_of<ReductionOrder>(name, value);
  } else {
    refuse(name, "there is no such option");
  }
}

}  // namespace

Options options_of(const nb::dict& keywords) {
  Options options;
  for (const auto& [name, value] : keywords) {
    if (!value.is_none()) set(options, nb::cast<std::string_view>(name), value);
  }
  return options;
}

std::chrono::duration<double> seconds_of(std::string_view name, nb::handle time) {
  return std::chrono::duration<double>(value_of<double>(
      name, nb::hasattr(time, "total_seconds") ? time.attr("total_seconds")() : nb::borrow(time)));
}

std::string path_of(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0) throw nb::python_error();
  return nb::steal<nb::bytes>(encoded).c_str();
}

}  // namespace peerloom::python
