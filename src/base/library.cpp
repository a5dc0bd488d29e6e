#include "base/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "peerloom/error.hpp"

namespace peerloom {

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

void* Library::find(const char* symbol) const {
  void* address = ::dlsym(handle_, symbol);
  if (address == nullptr) throw Unavailable(fmt::format("{} is too old: it lacks {}", what_, symbol));
  return address;
}

}  // namespace peerloom
