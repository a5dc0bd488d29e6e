#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "backend.hpp"
#include "symmetric_memory.hpp"

PYBIND11_MODULE(peerloom_torch, module) {
  using namespace peerloom::adapter;
  const pybind11::call_guard<pybind11::gil_scoped_release> unlocked;
  module.def(
      "make_backend",
      [](const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
         std::chrono::milliseconds timeout) {
        return make_backend({store, rank, size, timeout});
      },
      unlocked);
  module.def("register_symmetric_memory", [](const std::optional<std::string>& accelerator, bool chosen,
                                             bool together, const std::string& kernels) {
    register_symmetric_memory({accelerator ? std::optional(c10::Device(*accelerator).type()) : std::nullopt,
                               chosen, together, kernels});
  });
  module.def("close_all", &Closable::close_all, unlocked);
}
