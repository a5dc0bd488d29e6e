#include "backend/cuda/compiler.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>

#include "backend/cuda/ptx.hpp"
#include "base/library.hpp"
#include "base/settings.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend::cuda {
namespace {

constexpr std::array library_names{"libnvrtc.so.13", "libnvrtc.so.12"};

/// NVRTC's file, where that can be told without loading it. It is then loaded by this path, so that the
/// compiler which the cache names is the one that runs.
const std::optional<std::string>& library_file() {
  static const auto file = []() -> std::optional<std::string> {
    std::istringstream folders(fmt::format("{}:{}/lib64", read_variable("LD_LIBRARY_PATH").value_or(""),
                                           read_variable("CUDA_HOME").value_or("/usr/local/cuda")));
    for (std::string folder; std::getline(folders, folder, ':');) {
      for (const char* name : library_names) {
        std::string path = folder + "/" + name;
        if (folder.starts_with('/') && ::access(path.c_str(), R_OK) == 0) return path;
      }
    }
    return std::nullopt;
  }();
  return file;
}

Library load_library() {
  std::vector<std::string> paths(library_names.begin(), library_names.end());
  if (library_file()) paths = {*library_file()};
  return {"NVRTC", paths, "install it from CUDA 12 or 13, and put it on LD_LIBRARY_PATH or under CUDA_HOME"};
}

struct Api {
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(library.find(name));
  }
  using Names = const char* const*;
  using Create = int(void**, const char*, const char*, int, Names, Names);
  using Compile = int(void*, int, Names);
  using Lower = int(void*, const char*, const char**);
  /// The two calls that read one result of a compilation.
  struct Part {
    int (*size)(void*, std::size_t*);
    int (*fetch)(void*, char*);
  };
  Part part(const char* size, const char* fetch) const {
    return {find<int(void*, std::size_t*)>(size), find<int(void*, char*)>(fetch)};
  }

  Library library = load_library();
  int (*version)(int*, int*) = find<int(int*, int*)>("nvrtcVersion");
  const char* (*error_string)(int) = find<const char*(int)>("nvrtcGetErrorString");
  Create* create = find<Create>("nvrtcCreateProgram");
  int (*destroy)(void**) = find<int(void**)>("nvrtcDestroyProgram");
  int (*add_name)(void*, const char*) = find<int(void*, const char*)>("nvrtcAddNameExpression");
  Lower* lowered_name = find<Lower>("nvrtcGetLoweredName");
  Compile* compile = find<Compile>("nvrtcCompileProgram");
  Part log = part("nvrtcGetProgramLogSize", "nvrtcGetProgramLog");
  Part ptx = part("nvrtcGetPTXSize", "nvrtcGetPTX");
  Part cubin = part("nvrtcGetCUBINSize", "nvrtcGetCUBIN");

  void check(int result) const {
    if (result != 0) throw Error(fmt::format("NVRTC failed: {}", error_string(result)));
  }
};

const Api& api() {
  static const Api loaded;
  return loaded;
}

std::pair<int, int> release() {
  std::pair<int, int> numbers;
  api().check(api().version(&numbers.first, &numbers.second));
  return numbers;
}

class Program {
 public:
  explicit Program(const Source& source) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const Source::Header& header : source.headers) {
      names.push_back(header.name.c_str());
      texts.push_back(header.text.c_str());
    }
    api().check(api().create(&handle_, source.text.c_str(), source.name.c_str(),
                             static_cast<int>(names.size()), texts.data(), names.data()));
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { api().destroy(&handle_); }

  void instantiate(const std::string& name) { api().check(api().add_name(handle_, name.c_str())); }

  int compile(const std::vector<std::string>& options) {
    std::vector<const char*> words(options.size());
    std::ranges::transform(options, words.begin(), &std::string::c_str);
    return api().compile(handle_, static_cast<int>(words.size()), words.data());
  }

  std::string read(const Api::Part& part) const {
    std::size_t size = 0;
    api().check(part.size(handle_, &size));
    std::string bytes(size, '\0');
    if (size != 0) api().check(part.fetch(handle_, bytes.data()));
    return bytes;
  }

  std::string symbol_of(const std::string& instantiation) const {
    const char* symbol = nullptr;
    api().check(api().lowered_name(handle_, instantiation.c_str(), &symbol));
    return symbol;
  }

 private:
  void* handle_ = nullptr;
};

std::vector<std::string> options_for(const Source& source, const std::string& target) {
  std::vector<std::string> options{"--gpu-architecture=" + target};
  // From 12.9 on it would start the driver, to keep a second cache in the user's home.
  if (release() >= std::pair(12, 9)) options.emplace_back("--no-cache");
  const auto names_standard = [](const std::string& option) {
    return option.starts_with("-std") || option.starts_with("--std");
  };
  if (std::ranges::none_of(source.options, names_standard)) options.emplace_back("--std=c++20");
  for (const std::string& folder : source.include_dirs) options.push_back("--include-path=" + folder);
  options.insert(options.end(), source.options.begin(), source.options.end());
  return options;
}

std::vector<Signature> kernels_in(const Program& program, const Source& source) {
  const std::vector<Signature> defined = kernels_of(program.read(api().ptx));
  std::vector<Signature> kernels;
  for (const std::string& name : source.instantiations) {
    const auto kernel = std::ranges::find(defined, program.symbol_of(name), &Signature::symbol);
    if (kernel == defined.end())
      throw CompileError(fmt::format("{} in {} is not a kernel", name, source.name));
    kernels.push_back({name, kernel->symbol, kernel->parameters});
  }
  for (const Signature& kernel : defined) {
    if (std::ranges::find(kernels, kernel.symbol, &Signature::symbol) == kernels.end())
      kernels.push_back(kernel);
  }
  return kernels;
}

class Nvrtc final : public Compiler {
 public:
  std::string identity() override {
    if (library_file()) return file_identity(*library_file());
    Dl_info loaded{};
    ::dladdr(reinterpret_cast<void*>(api().version), &loaded);
    return file_identity(loaded.dli_fname);
  }

  std::string version() override {
    const auto [major, minor] = release();
    return fmt::format("NVRTC {}.{}", major, minor);
  }

  std::vector<std::string> exact_arithmetic() const override { return {"--fmad=false"}; }

  Binary compile(const Source& source, const std::string& target) override {
    Program program(source);
    for (const std::string& name : source.instantiations) program.instantiate(name);
    const int result = program.compile(options_for(source, target));
    std::string log = program.read(api().log);
    log.resize(log.find('\0') == std::string::npos ? log.size() : log.find('\0'));
    if (result != 0)
      throw CompileError(fmt::format("{} cannot compile {} for {}:\n{}", version(), source.name, target,
                                     log.empty() ? api().error_string(result) : log));
    std::string code = program.read(target.starts_with("compute_") ? api().ptx : api().cubin);
    if (code.empty()) throw CompileError(fmt::format("the options of {} leave no code to load", source.name));
    return {std::move(code), kernels_in(program, source), std::move(log)};
  }
};

}  // namespace

Compiler& compiler() {
  // Never destroyed: the cache that uses it never is.
  static Nvrtc& nvrtc = *new Nvrtc;
  return nvrtc;
}

bool serves(std::string_view target, std::string_view gpu) {
  const auto split = [](std::string_view name) {
    name.remove_prefix(name.find('_') + 1);
    int capability = 0;
    const char* end = std::from_chars(name.data(), name.data() + name.size(), capability).ptr;
    return std::pair(capability, name.substr(static_cast<std::size_t>(end - name.data())));
  };
  const auto [needed, suffix] = split(target);
  const int present = split(gpu).first;
  if (needed == 0 || needed > present) return false;
  // "a" is for one architecture alone. Only plain PTX outlives its family.
  if (suffix == "a") return needed == present;
  return (target.starts_with("compute_") && suffix.empty()) || needed / 10 == present / 10;
}

}  // namespace peerloom::backend::cuda
