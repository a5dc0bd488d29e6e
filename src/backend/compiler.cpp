#include "backend/compiler.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <cstdlib>
#include <memory>

#include "backend/cuda/compiler.hpp"
#include "backend/sycl/compiler.hpp"
#include "base/names.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::backend {

Compiler& compiler(Backend backend) {
  if (backend == Backend::cuda) return cuda::compiler();
  if (backend == Backend::sycl) return sycl::compiler();
  throw Unavailable(fmt::format("the {} backend has no compiler", name_of(backend)));
}

std::string file_identity(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(::realpath(path.c_str(), nullptr), std::free);
  struct stat status {};
  if (!real || ::stat(real.get(), &status) != 0) throw_errno(fmt::format("cannot examine {}", path));
  return fmt::format("{} {} {}.{}", real.get(), status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

}  // namespace peerloom::backend
