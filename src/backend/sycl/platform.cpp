#include "backend/sycl/platform.hpp"

#include "base/library.hpp"
#include "base/settings.hpp"

namespace peerloom::backend::sycl {
namespace {

Platform* load_platform() {
  // The CPU's runtime would copy with a kernel that is far slower than `memcpy`.
  default_variable("CL_CONFIG_ENABLE_PARALLEL_COPY", "False");
  const Library plugin =
      Library::plug_in("the SYCL plug-in", "libpeerloom_sycl.so",
                       "install DPC++ and build Peerloom again, as docs/sycl.md says",
                       "put DPC++'s libraries on LD_LIBRARY_PATH, as oneAPI's setvars.sh does");
  return reinterpret_cast<OpenPlatform*>(plugin.find(open_platform_symbol))(PEERLOOM_VERSION);
}

}  // namespace

Platform& platform() {
  static Platform* const loaded = load_platform();
  return *loaded;
}

}  // namespace peerloom::backend::sycl
