#include "binding.hpp"

NB_MODULE(_core, module) {
  using namespace peerloom::python;
  // Groups and arrays that a script still holds at exit are no leak.
  nb::set_leak_warnings(false);
  module.attr("__version__") = PEERLOOM_VERSION;
  bind_errors();
  bind_arrays(module);
  bind_plans(module);
  bind_bundles(module);
  bind_groups(module);
  bind_halos(module);
  bind_peer_pools(module);
  bind_gemm(module);
  bind_tuner(module);
}
