#include <nanobind/nanobind.h>

NB_MODULE(_core, module) { module.attr("__version__") = PEERLOOM_VERSION; }
