#include "backend/compiler.hpp"

#include <fmt/format.h>

#include <array>
#include <memory>
#include <vector>

#include "base/library.hpp"
#include "base/names.hpp"
#include "base/settings.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend {
namespace {

Library find_nvrtc() {
  const std::string toolkit = read_variable("CUDA_HOME").value_or("/usr/local/cuda") + "/lib64/";
  std::vector<std::string> paths;
  for (const std::string& folder : {std::string(), toolkit}) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) paths.push_back(folder + name);
  }
  return {"NVRTC", paths, "install it from CUDA 12 or 13, and put it on LD_LIBRARY_PATH or under CUDA_HOME"};
}

struct Nvrtc {
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(library.find(name));
  }
  using Names = const char* const*;
  using Create = int(void**, const char*, const char*, int, Names, Names);
  using Compile = int(void*, int, Names);
  using Size = int(void*, std::size_t*);
  using Fetch = int(void*, char*);

  Library library = find_nvrtc();
  int (*version)(int*, int*) = find<int(int*, int*)>("nvrtcVersion");
  const char* (*error_string)(int) = find<const char*(int)>("nvrtcGetErrorString");
  Create* create = find<Create>("nvrtcCreateProgram");
  int (*destroy)(void**) = find<int(void**)>("nvrtcDestroyProgram");
  Compile* compile = find<Compile>("nvrtcCompileProgram");
  Size* log_size = find<Size>("nvrtcGetProgramLogSize");
  Fetch* log = find<Fetch>("nvrtcGetProgramLog");
  Size* binary_size = find<Size>("nvrtcGetCUBINSize");
  Fetch* binary = find<Fetch>("nvrtcGetCUBIN");

  void check(int result) const {
    if (result != 0) throw Error(fmt::format("NVRTC failed: {}", error_string(result)));
  }

  std::string read(void* program, Size* size_of_part, Fetch* fetch) const {
    std::size_t size = 0;
    check(size_of_part(program, &size));
    std::string part(size, '\0');
    check(fetch(program, part.data()));
    return part;
  }
};

const Nvrtc& compiler_of(Backend backend) {
  if (backend != Backend::cuda)
    throw Unavailable(fmt::format("the {} backend has no compiler", name_of(backend)));
  static const Nvrtc nvrtc;
  return nvrtc;
}

}  // namespace

std::string compiler_version(Backend backend) {
  const Nvrtc& nvrtc = compiler_of(backend);
  int major = 0;
  int minor = 0;
  nvrtc.check(nvrtc.version(&major, &minor));
  return fmt::format("NVRTC {}.{}", major, minor);
}

std::string compile(Backend backend, const std::string& source, std::span<const Header> headers,
                    const std::string& target) {
  const Nvrtc& nvrtc = compiler_of(backend);
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  void* program = nullptr;
  nvrtc.check(nvrtc.create(&program, source.c_str(), "kernel.cu", static_cast<int>(headers.size()),
                           texts.data(), names.data()));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, nvrtc.destroy);

  const std::string architecture = "--gpu-architecture=" + target;
  // Without fused multiply-adds, arithmetic rounds as it does on the CPU.
  const std::array options{architecture.c_str(), "--std=c++20", "--fmad=false"};
  if (const int result = nvrtc.compile(program, static_cast<int>(options.size()), options.data());
      result != 0) {
    const std::string log = nvrtc.read(program, nvrtc.log_size, nvrtc.log);
    throw Error(fmt::format("{} cannot compile a kernel for {} ({}):\n{}", compiler_version(backend), target,
                            nvrtc.error_string(result), log.c_str()));
  }
  return nvrtc.read(program, nvrtc.binary_size, nvrtc.binary);
}

}  // namespace peerloom::backend
