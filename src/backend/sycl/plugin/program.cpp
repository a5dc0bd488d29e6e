#include "backend/sycl/plugin/program.hpp"

#include <sycl/backend.hpp>
#include <sycl/backend/opencl.hpp>
#include <sycl/kernel_bundle.hpp>

#include <algorithm>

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
  check_opencl(clGetKernelInfo(native.get(), CL_KERNEL_PROGRAM, sizeof(cl_program),
                               static_cast<void*>(&program), nullptr),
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
  check_opencl(clGetProgramInfo(program, CL_PROGRAM_BINARIES, devices * sizeof(char*),
                                static_cast<void*>(starts.data()), nullptr),
               "clGetProgramInfo");
  // The program may know all devices of its context, but was built for one.
  return *std::ranges::max_element(codes, {}, &std::string::size);
}

using Kernels = std::vector<::sycl::kernel>;

Kernels from_spirv(const Site& site, const Binary& binary) {
  const auto bytes = std::as_bytes(std::span(binary.code));
  auto source = extension::create_kernel_bundle_from_source(site.context, extension::source_language::spirv,
                                                            std::vector(bytes.begin(), bytes.end()));
  // An average must round as it does on the CPU.
  const char* exact_division = site.device.get_backend() == opencl ? "-cl-fp32-correctly-rounded-divide-sqrt"
                                                                   : "-ze-fp32-correctly-rounded-divide-sqrt";
  auto built = extension::build(source, {site.device},
                                extension::properties{extension::build_options(exact_division)});
  Kernels kernels;
  for (const Signature& kernel : binary.kernels)
    kernels.push_back(built.ext_oneapi_get_kernel(kernel.symbol));
  return kernels;
}

/// Empty if the device will not have it, which is all that it says.
Kernels from_native_code(const Site& site, const Binary& binary, std::string_view code) {
  const auto context = owned(::sycl::get_native<opencl>(site.context), clReleaseContext);
  const auto device = owned(::sycl::get_native<opencl>(site.device), clReleaseDevice);
  cl_device_id id = device.get();
  const std::size_t size = code.size();
  const auto* start = reinterpret_cast<const unsigned char*>(code.data());
  cl_int status = CL_SUCCESS;
  const auto program = owned(
      clCreateProgramWithBinary(context.get(), 1, &id, &size, &start, nullptr, &status), clReleaseProgram);
  if (status != CL_SUCCESS || clBuildProgram(program.get(), 1, &id, "", nullptr, nullptr) != CL_SUCCESS)
    return {};
  Kernels kernels;
  for (const Signature& signature : binary.kernels) {
    // Never released: a kernel lasts as long as the process.
    cl_kernel kernel = clCreateKernel(program.get(), signature.symbol.c_str(), &status);
    if (status != CL_SUCCESS) return {};
    kernels.push_back(::sycl::make_kernel<opencl>(kernel, site.context));
  }
  return kernels;
}

}  // namespace

Program::Program(const Site& site, const Binary& binary, std::string_view native_code) {
  const std::vector<EntryPoint> all = entry_points(binary.code);
  std::vector<EntryPoint> points;
  for (const Signature& kernel : binary.kernels) {
    const auto point = std::ranges::find(all, kernel.symbol, &EntryPoint::symbol);
    if (point == all.end()) throw InvalidArgument(fmt::format("the code lacks its kernel {}", kernel.name));
    points.push_back(*point);
  }
  if (points.empty()) return;
  guarded("load a kernel", [&] {
    Kernels kernels = native_code.empty() ? Kernels() : from_native_code(site, binary, native_code);
    if (kernels.empty()) {
      kernels = from_spirv(site, binary);
      native_code_ = native_code_of(kernels.front());
    }
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      kernels_.push_back(
          {kernels[i], points[i],
           kernels[i].get_info<::sycl::info::kernel_device_specific::work_group_size>(site.device)});
    }
  });
}

Module Program::module() {
  Module module{.kernels = {}, .native_code = std::move(native_code_)};
  for (LoadedKernel& kernel : kernels_) module.kernels.push_back({&kernel});
  return module;
}

}  // namespace peerloom::backend::sycl
