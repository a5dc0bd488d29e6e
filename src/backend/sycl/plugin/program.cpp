#include "backend/sycl/plugin/program.hpp"

#include <sycl/accessor.hpp>
#include <sycl/backend.hpp>
#include <sycl/backend/opencl.hpp>
#include <sycl/ext/oneapi/experimental/raw_kernel_arg.hpp>
#include <sycl/kernel_bundle.hpp>

#include <algorithm>
#include <cstring>

#include "backend/sycl/plugin/errors.hpp"

namespace peerloom::backend::sycl {
namespace {

namespace extension = ::sycl::ext::oneapi::experimental;

constexpr auto opencl = ::sycl::backend::opencl;

/// `get_native` and OpenCL's own calls each give a reference, which this gives back.
template <class Handle>
auto owned(Handle* handle, cl_int (*release)(Handle*)) {
  return std::unique_ptr<Handle, cl_int (*)(Handle*)>(handle, release);
}

/// Empty unless OpenCL runs the kernel, and has it for one device.
std::string native_code_of(const ::sycl::kernel& kernel) {
  if (kernel.get_backend() != opencl) return {};
  const auto native = owned(::sycl::get_native<opencl>(kernel), clReleaseKernel);
  cl_program program = nullptr;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a handle is what is asked for
  check_opencl(clGetKernelInfo(native.get(), CL_KERNEL_PROGRAM, sizeof program, &program, nullptr),
               "clGetKernelInfo");
  cl_uint devices = 0;
  check_opencl(clGetProgramInfo(program, CL_PROGRAM_NUM_DEVICES, sizeof devices, &devices, nullptr),
               "clGetProgramInfo");
  std::vector<std::size_t> sizes(devices);
  check_opencl(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, devices * sizeof(std::size_t), sizes.data(),
                                nullptr),
               "clGetProgramInfo");
  std::vector<std::string> codes;
  std::vector<char*> starts;
  codes.reserve(devices);
  starts.reserve(devices);
  for (const std::size_t size : sizes) starts.push_back(codes.emplace_back(size, '\0').data());
  check_opencl(
      clGetProgramInfo(program, CL_PROGRAM_BINARIES, devices * sizeof(char*), starts.data(), nullptr),
      "clGetProgramInfo");
  // The program may know all devices of its context, but was built for one.
  return *std::ranges::max_element(codes, {}, &std::string::size);
}

::sycl::range<3> range_of(const Extent& extent) {
  return {static_cast<std::size_t>(extent.z), static_cast<std::size_t>(extent.y),
          static_cast<std::size_t>(extent.x)};
}

void set_arguments(::sycl::handler& handler, const EntryPoint& entry, std::span<const void* const> arguments,
                   std::size_t shared_bytes) {
  int position = 0;
  auto argument = arguments.begin();
  for (const std::optional<Parameter>& parameter : entry.parameters) {
    if (!parameter) {
      handler.set_arg(position,
                      ::sycl::local_accessor<char>(std::max<std::size_t>(shared_bytes, 1), handler));
    } else if (parameter->kind == Parameter::Kind::pointer) {
      void* pointer = nullptr;
      std::memcpy(&pointer, *argument++, sizeof pointer);
      handler.set_arg(position, pointer);
    } else {
      handler.set_arg(position, extension::raw_kernel_arg(*argument++, parameter->bytes));
    }
    ++position;
  }
}

}  // namespace

Program::Program(const Site& home, const Binary& binary, std::string_view native_code)
    : home_(home), native_code_(native_code) {
  const std::vector<EntryPoint> points = entry_points(binary.code);
  for (const Signature& kernel : binary.kernels) {
    const auto point = std::ranges::find(points, kernel.symbol, &EntryPoint::symbol);
    if (point == points.end())
      throw InvalidArgument(fmt::format("the code lacks its kernel {}", kernel.name));
    entries_.push_back({this, entries_.size(), *point});
  }
  if (entries_.empty()) return;
  if (!native_code_.empty()) {
    try {
      at_home_ = from_native_code(home_);
      return;
    } catch (const Error&) {
      // The device says no more than that it will not have it, and there is SPIR-V to go back to.
    }
  }
  guarded("load a kernel", [&] {
    at_home_ = from_spirv(binary.code);
    native_code_ = native_code_of(at_home_.front());
  });
  translated_ = true;
}

Module Program::module() {
  Module module{.kernels = {}, .native_code = translated_ ? native_code_ : ""};
  for (Entry& entry : entries_) module.kernels.push_back({&entry});
  return module;
}

Program::Kernels Program::from_spirv(const std::string& code) const {
  const auto bytes = std::as_bytes(std::span(code));
  auto source = extension::create_kernel_bundle_from_source(home_.context, extension::source_language::spirv,
                                                            std::vector(bytes.begin(), bytes.end()));
  // An average must round as it does on the CPU.
  const char* exact_division = home_.device.get_backend() == opencl
                                   ? "-cl-fp32-correctly-rounded-divide-sqrt"
                                   : "-ze-fp32-correctly-rounded-divide-sqrt";
  auto built = extension::build(source, {home_.device},
                                extension::properties{extension::build_options(exact_division)});
  Kernels kernels;
  for (const Entry& entry : entries_) kernels.push_back(built.ext_oneapi_get_kernel(entry.point.symbol));
  return kernels;
}

Program::Kernels Program::from_native_code(const Site& site) const {
  return guarded("load a kernel", [&] {
    const auto context = owned(::sycl::get_native<opencl>(site.context), clReleaseContext);
    const auto device = owned(::sycl::get_native<opencl>(site.device), clReleaseDevice);
    cl_device_id id = device.get();
    const std::size_t size = native_code_.size();
    const auto* start = reinterpret_cast<const unsigned char*>(native_code_.data());
    cl_int status = CL_SUCCESS;
    const auto program = owned(
        clCreateProgramWithBinary(context.get(), 1, &id, &size, &start, nullptr, &status), clReleaseProgram);
    check_opencl(status, "clCreateProgramWithBinary");
    check_opencl(clBuildProgram(program.get(), 1, &id, "", nullptr, nullptr), "clBuildProgram");
    Kernels kernels;
    for (const Entry& entry : entries_) {
      // Never released: a kernel lasts as long as the process.
      cl_kernel kernel = clCreateKernel(program.get(), entry.point.symbol.c_str(), &status);
      check_opencl(status, "clCreateKernel");
      kernels.push_back(::sycl::make_kernel<opencl>(kernel, site.context));
    }
    return kernels;
  });
}

const Program::Kernels& Program::kernels_at(const Site& site) {
  if (&site == &home_) return at_home_;
  const std::scoped_lock lock(mutex_);
  const auto known = elsewhere_.find(&site);
  return known != elsewhere_.end() ? known->second
                                   : elsewhere_.emplace(&site, from_native_code(site)).first->second;
}

void Program::launch(Kernel kernel, const Grid& grid, std::span<const void* const> arguments,
                     const Queues::Checked& on) {
  const Entry& entry = *static_cast<const Entry*>(kernel.native);
  const ::sycl::kernel& instance = entry.program->kernels_at(on.site)[entry.index];
  const ::sycl::range<3> threads = range_of(grid.threads);
  guarded("launch a kernel", [&] {
    Queues::note(on.queue, on.queue.submit([&](::sycl::handler& handler) {
      set_arguments(handler, entry.point, arguments, grid.shared_bytes);
      handler.parallel_for(::sycl::nd_range<3>(range_of(grid.blocks) * threads, threads), instance);
    }));
  });
}

}  // namespace peerloom::backend::sycl
