#include "base/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <array>
#include <filesystem>

#include "peerloom/error.hpp"

namespace peerloom {
namespace {

namespace fs = std::filesystem;

void own_code() {}

/// The library or the program that holds this code. Read at start-up, since its path may be relative to a
/// working folder that will change.
const fs::path own_file = [] {
  Dl_info symbol{};
  link_map* map = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&own_code), &symbol, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  std::error_code leaves_it_empty;
  return fs::canonical(map != nullptr && *map->l_name != '\0' ? map->l_name : "/proc/self/exe",
                       leaves_it_empty);
}();

}  // namespace

Library Library::plug_in(std::string_view what, const char* file, std::string_view to_build,
                         std::string_view to_load) {
  // Beside the library; from the command when installed; from the command in the build tree.
  for (const char* folder : {".", PEERLOOM_LIBRARIES_FROM_PROGRAMS, "../lib"}) {
    const fs::path path = (own_file.parent_path() / folder / file).lexically_normal();
    if (std::error_code absent; path.is_absolute() && fs::exists(path, absent))
      return {what, std::array{path.string()}, to_load};
  }
  throw Unavailable(
      fmt::format("{} is missing: there is no {} for {}; {}", what, file, own_file.string(), to_build));
}

Library::Library(std::string_view what, std::span<const std::string> paths, std::string_view advice)
    : what_(what) {
  std::string first_error;
  for (const std::string& path : paths) {
    handle_ = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (first_error.empty()) first_error = ::dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
  }
  throw Unavailable(fmt::format("cannot load {} ({}); {}", what, first_error, advice));
}

bool Library::has(const char* symbol) const { return ::dlsym(handle_, symbol) != nullptr; }

void* Library::find(const char* symbol) const {
  void* address = ::dlsym(handle_, symbol);
  if (address == nullptr) throw Unavailable(fmt::format("{} is too old: it lacks {}", what_, symbol));
  return address;
}

}  // namespace peerloom
