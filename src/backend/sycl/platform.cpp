#include "backend/sycl/platform.hpp"

#include "base/library.hpp"

namespace peerloom::backend::sycl {
namespace {

Platform* load_platform() {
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
