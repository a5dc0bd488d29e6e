#include "backend/sycl/platform.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <array>
#include <filesystem>

#include "base/library.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend::sycl {
namespace {

namespace fs = std::filesystem;

constexpr const char* plugin_name = "libpeerloom_sycl.so";

/// The library or the program that holds this code. Read at start-up, since its path may be relative to a
/// working folder that will change.
const fs::path own_file = [] {
  Dl_info symbol{};
  link_map* map = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&platform), &symbol, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  std::error_code leaves_it_empty;
  return fs::canonical(map != nullptr && *map->l_name != '\0' ? map->l_name : "/proc/self/exe",
                       leaves_it_empty);
}();

std::string find_plugin() {
  // Beside the library; from the command when installed; from the command in the build tree.
  for (const char* folder : {".", PEERLOOM_LIBRARIES_FROM_PROGRAMS, "../lib"}) {
    const fs::path path = (own_file.parent_path() / folder / plugin_name).lexically_normal();
    if (std::error_code absent; path.is_absolute() && fs::exists(path, absent)) return path;
  }
  throw Unavailable(
      fmt::format("there is no {} for {}; install DPC++ and build Peerloom again, as docs/sycl.md says",
                  plugin_name, own_file.string()));
}

Platform* load_platform() {
  const Library plugin("the SYCL plug-in", std::array{find_plugin()},
                       "put DPC++'s libraries on LD_LIBRARY_PATH, as oneAPI's setvars.sh does");
  return reinterpret_cast<OpenPlatform*>(plugin.find(open_platform_symbol))(PEERLOOM_VERSION);
}

}  // namespace

Platform& platform() {
  static Platform* const loaded = load_platform();
  return *loaded;
}

}  // namespace peerloom::backend::sycl
