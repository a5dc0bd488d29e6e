#include "peerloom/bundle.hpp"

#include <fmt/core.h>
#include <nanobind/stl/map.h>

#include "array.hpp"
#include "group.hpp"

namespace peerloom::python {
namespace {

using Words = std::vector<std::string>;

/// A window's handle for kernels, which keeps the window alive.
struct HeldPeers {
  device::Peers peers;
  Window window;
};

Extent extent_of(const char* name, nb::handle value) {
  std::vector<int> sizes;
  if (int size = 0; nb::try_cast(value, size)) return size;
  if (!nb::try_cast(value, sizes) || sizes.empty() || sizes.size() > 3)
    refuse("launch", fmt::format("`{}` is an integer or up to three, not {}", name, nb::repr(value).c_str()));
  sizes.resize(3, 1);
  return {sizes[0], sizes[1], sizes[2]};
}

/// Arrays go as pointers. NumPy's scalars, ctypes' and bytes go by value.
Argument argument_of(Operands& operands, nb::handle value, std::size_t position) {
  if (value.is_none()) return static_cast<void*>(nullptr);
  if (nb::isinstance<HeldPeers>(value)) return nb::cast<const HeldPeers&>(value).peers;
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (PyFloat_CheckExact(value.ptr()) != 0) return nb::cast<float>(value);
  if (nb::isinstance<nb::int_>(value)) {
    if (std::int32_t narrow = 0; nb::try_cast(value, narrow)) return +narrow;
    if (std::int64_t wide = 0; nb::try_cast(value, wide)) return +wide;
    if (std::uint64_t widest = 0; nb::try_cast(value, widest)) return +widest;
    refuse("launch", fmt::format("argument {} does not fit in 64 bits", position));
  }
  const std::string role = fmt::format("argument {}", position);
  if (nb::hasattr(value, "__dlpack__")) return operands.borrow(role, value, Access::read).data();
  Py_buffer buffer;
  if (PyObject_GetBuffer(value.ptr(), &buffer, PyBUF_ND | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    refuse("launch", fmt::format("{} is an array, a number, bytes or a ctypes value, not {}", role,
                                 nb::inst_name(value).c_str()));
  }
  const std::string_view format = buffer.ndim == 0 && buffer.format != nullptr ? buffer.format : "";
  const auto among = [&](std::string_view letters) {
    return !format.empty() && format.size() <= 2 && letters.find(format.back()) != std::string_view::npos;
  };
  using Kind = Argument::Kind;
  const Kind kind = among("fd")            ? Kind::real
                    : among("bhilqBHILQ?") ? Kind::integer
                    : among("P")           ? Kind::pointer
                                           : Kind::unknown;
  // The launch is made while the caller holds the value.
  const Argument argument = Argument::of_bytes(buffer.buf, static_cast<std::size_t>(buffer.len), kind);
  PyBuffer_Release(&buffer);
  return argument;
}

std::vector<Argument> arguments_of(Operands& operands, const nb::tuple& values) {
  std::vector<Argument> arguments;
  arguments.reserve(values.size());
  for (const nb::handle value : values)
    arguments.push_back(argument_of(operands, value, arguments.size() + 1));
  return arguments;
}

void launch_alone(const Kernel& kernel, const Device& device, nb::handle blocks, nb::handle threads,
                  nb::handle values, std::size_t shared_bytes, nb::handle stream) {
  const nb::tuple held(values);
  Operands operands("launch", device, stream);
  const Grid grid{extent_of("blocks", blocks), extent_of("threads", threads), shared_bytes};
  const std::vector<Argument> arguments = arguments_of(operands, held);
  const std::optional<Stream> chosen = operands.stream();
  const nb::gil_scoped_release unlocked;
  kernel.launch(device, grid, arguments, chosen);
}

void launch_in_group(HeldGroup& self, const Kernel& kernel, nb::handle blocks, nb::handle threads,
                     nb::handle values, std::size_t shared_bytes, nb::handle stream) {
  const nb::tuple held(values);
  Operands operands("launch", self.device(), stream);
  const Grid grid{extent_of("blocks", blocks), extent_of("threads", threads), shared_bytes};
  const std::vector<Argument> arguments = arguments_of(operands, held);
  self.run(operands, [&](Group& group, std::optional<Stream> chosen) {
    group.launch(kernel, grid, arguments, chosen);
  });
}

using Headers = std::map<std::string, std::string>;

Source completed(Source source, const Headers& headers, const std::vector<nb::object>& folders,
                 const Words& options, const Words& instantiations) {
  for (const auto& [name, text] : headers) source.headers.push_back({name, text});
  for (const nb::object& folder : folders) source.include_dirs.push_back(path_of(folder));
  source.options = options;
  source.instantiations = instantiations;
  return source;
}

void bind_source(nb::module_& module) {
  using Folders = std::vector<nb::object>;
  nb::class_<Source>(module, "Source", "Device code, and all that is needed to compile it.")
      .def(
          "__init__",
          [](Source* self, std::string text, std::string name, const std::optional<Headers>& headers,
             const Folders& folders, const Words& options, const Words& instantiations) {
            new (self) Source(completed({std::move(name), std::move(text)}, headers.value_or(Headers()),
                                        folders, options, instantiations));
          },
          "text"_a, nb::kw_only(), "name"_a = "source", "headers"_a = nb::none(),
          "include_dirs"_a = nb::tuple(), "options"_a = nb::tuple(), "instantiations"_a = nb::tuple(),
          "`headers` are texts by name, `options` words such as '-DTILE=16', and `instantiations` kernel\n"
          "templates such as 'scale<float>'.")
      .def_static(
          "from_file",
          [](nb::handle path, const std::optional<Headers>& headers, const Folders& folders,
             const Words& options, const Words& instantiations) {
            return completed(Source::from_file(path_of(path)), headers.value_or(Headers()), folders, options,
                             instantiations);
          },
          "path"_a, nb::kw_only(), "headers"_a = nb::none(), "include_dirs"_a = nb::tuple(),
          "options"_a = nb::tuple(), "instantiations"_a = nb::tuple(),
          "The file's text, with its folder as the first include folder.")
      .def_ro("name", &Source::name)
      .def_ro("text", &Source::text);
}

template <class Build>
Bundle built(const nb::kwargs& keywords, const Build& build) {
  const Options options = options_of(keywords);
  const nb::gil_scoped_release unlocked;
  return build(options);
}

nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

void bind_bundle(nb::module_& module) {
  static constexpr std::array origins{"bundle", "memory", "disk", "compiler", "saved"};
  nb::class_<Bundle>(module, "Bundle",
                     "A source, compiled for a set of devices and loaded on them.\n\n"
                     "Its `options` are those of `init`, of which the cache, the timeout and the log count.")
      .def_static(
          "build",
          [](const Source& source, const std::vector<Device>& devices, const nb::kwargs& keywords) {
            return built(keywords,
                         [&](const Options& options) { return Bundle::build(source, devices, options); });
          },
          "source"_a, "devices"_a, "options"_a, "Compiles, unless the cache has it. Raises `CompileError`.")
      .def_static(
          "build_for_targets",
          [](const Source& source, std::string_view backend, const Words& targets,
             const nb::kwargs& keywords) {
            return built(keywords, [&](const Options& options) {
              return Bundle::build_for_targets(source, parse<Backend>("backend", backend), targets, options);
            });
          },
          "source"_a, "backend"_a, "targets"_a, "options"_a,
          "Compiles ahead of time for targets such as 'sm_90', with no device.")
      .def(
          "load",
          [](const Bundle& self, const std::vector<Device>& devices, const nb::kwargs& keywords) {
            return built(keywords, [&](const Options& options) { return self.load(devices, options); });
          },
          "devices"_a, "options"_a, "A bundle of the same binaries for these devices.")
      .def(
          "save", [](const Bundle& self, nb::handle path) { self.save(path_of(path)); }, "path"_a)
      .def("to_bytes", [](const Bundle& self) { return bytes_of(self.to_bytes()); })
      .def_static(
          "from_file", [](nb::handle path) { return Bundle::from_file(path_of(path)); }, "path"_a,
          "What was saved, for no device yet. It is code, so take it only from where you would take a "
          "program.")
      .def_static(
          "from_bytes",
          [](const nb::bytes& bytes) {
            return Bundle::from_bytes({bytes.c_str(), bytes.size()});
          },
          "data"_a)
      .def("kernel", &Bundle::kernel, "name"_a)
      .def_prop_ro("kernel_names", &Bundle::kernel_names)
      .def_prop_ro("backend", [](const Bundle& self) { return name_of(self.backend()); })
      .def_prop_ro("devices", &Bundle::devices)
      .def_prop_ro("targets", &Bundle::targets)
      .def(
          "binary", [](const Bundle& self, std::string_view target) { return bytes_of(self.binary(target)); },
          "target"_a, "A cubin, PTX or SPIR-V.")
      .def_prop_ro("log", &Bundle::log, "The compiler's warnings.")
      .def_prop_ro(
          "origin", [](const Bundle& self) { return origins.at(static_cast<std::size_t>(self.origin())); },
          "The dearest thing that was needed: 'bundle', 'memory', 'disk', 'compiler' or 'saved'.");
}

}  // namespace

void bind_bundles(nb::module_& module) {
  bind_source(module);
  const nb::class_<HeldPeers> peers(
      module, "Peers", "The argument by which a kernel reaches a symmetric array on every rank.");
  nb::class_<Kernel>(module, "Kernel", "A kernel of a bundle.")
      .def_prop_ro("name", &Kernel::name)
      .def("launch", launch_alone, "device"_a, "blocks"_a, "threads"_a, "arguments"_a = nb::tuple(),
           nb::kw_only(), "shared_bytes"_a = 0, "stream"_a = nb::none(),
           "Arrays are passed as pointers, an int as int32 if it fits, and a float as float32. For other "
           "types\n"
           "give a scalar of NumPy's or ctypes', and for a struct a ctypes one or its bytes.");
  bind_bundle(module);
}

void bind_group_kernels(nb::class_<HeldGroup>& type) {
  type.def(
          "load",
          [](HeldGroup& self, const Source& source) {
            return self.wait([&](Group& group) { return group.load(source); });
          },
          "source"_a,
          "Collective. Builds for this rank's device, and returns once all ranks have loaded theirs.")
      .def(
          "load",
          [](HeldGroup& self, const Bundle& bundle) {
            return self.wait([&](Group& group) { return group.load(bundle); });
          },
          "source"_a)
      .def(
          "peers",
          [](HeldGroup& self, const Array& array) {
            if (!array.window) refuse("peers", "the array is not symmetric");
            return HeldPeers{self.wait([&](Group& group) { return group.peers(*array.window); }),
                             *array.window};
          },
          "array"_a, "The `Peers` of all the memory that the array is a view of.")
      .def("launch", launch_in_group, "kernel"_a, "blocks"_a, "threads"_a, "arguments"_a = nb::tuple(),
           nb::kw_only(), "shared_bytes"_a = 0, "stream"_a = nb::none(),
           "As `Kernel.launch`, for a kernel that may wait for other ranks.");
}

}  // namespace peerloom::python
