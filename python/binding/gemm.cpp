#include "peerloom/gemm.hpp"

#include <nanobind/stl/pair.h>

#include "array.hpp"
#include "base/activation.hpp"
#include "operand.hpp"

namespace peerloom::python {
namespace {

struct HeldGemm {
  Device device;
  Gemm gemm;
};

void make(HeldGemm* self, const Device& device, nb::handle dtype, std::optional<std::string_view> activation,
          bool tf32, std::optional<std::pair<int, int>> tile) {
  GemmOptions plan{data_type_of(dtype), parse<Activation>("activation", activation.value_or("none")), tf32};
  if (tile) plan.tile = Tile{tile->first, tile->second};
  new (self) HeldGemm{device, Gemm(device, plan)};
}

Product product_of(Operands& operands, nb::handle a, nb::handle b, nb::handle out) {
  operands.welcome_host_arrays();
  return {operands.tensor("a", a, Access::read), operands.tensor("b", b, Access::read),
          operands.tensor("out", out, Access::write)};
}

nb::object call(const HeldGemm& self, nb::handle a, nb::handle b, nb::handle c, nb::handle out,
                nb::handle bias, float alpha, float beta, nb::handle stream) {
  Operands operands("Gemm", self.device, stream);
  Product product = product_of(operands, a, b, out);
  if (!c.is_none()) product.c = operands.tensor("c", c, Access::read);
  if (!bias.is_none()) product.bias = operands.tensor("bias", bias, Access::read);
  product.alpha = alpha;
  product.beta = beta;
  {
    const std::optional<Stream> chosen = operands.stream();
    const nb::gil_scoped_release unlocked;
    self.gemm(product, chosen);
  }
  return nb::borrow(out);
}

/// Only the arrays' shapes, strides and alignment count, so they need not be held.
std::optional<Product> example_of(const HeldGemm& self, nb::handle a, nb::handle b, nb::handle out) {
  if (a.is_none() && b.is_none() && out.is_none()) return std::nullopt;
  if (a.is_none() || b.is_none() || out.is_none()) refuse("Gemm", "an example has all of a, b and out");
  Operands operands("Gemm", self.device, nb::none());
  return product_of(operands, a, b, out);
}

}  // namespace

void bind_gemm(nb::module_& module) {
  nb::class_<HeldGemm>(module, "Gemm", "A plan for matrix products of any shape on one device.")
      .def("__init__", make, "device"_a, "dtype"_a = "float32", "activation"_a = nb::none(), nb::kw_only(),
           "tf32"_a = false, "tile"_a = nb::none(),
           "`dtype` is float32, float16 or bfloat16. `activation` is 'relu', 'gelu', 'silu', 'tanh' or "
           "'sigmoid'.")
      .def("__call__", call, "a"_a, "b"_a, "c"_a = nb::none(), nb::kw_only(), "out"_a, "bias"_a = nb::none(),
           "alpha"_a = 1.0, "beta"_a = 1.0, "stream"_a = nb::none(),
           "Sets `out` to activation(alpha * a @ b + beta * c + bias), and returns it.\n\n"
           "Arrays on the host are copied to the device and back.")
      .def(
          "compile",
          [](const HeldGemm& self, nb::handle a, nb::handle b, nb::handle out) {
            const std::optional<Product> example = example_of(self, a, b, out);
            const nb::gil_scoped_release unlocked;
            self.gemm.compile(example);
          },
          "a"_a = nb::none(), "b"_a = nb::none(), nb::kw_only(), "out"_a = nb::none(),
          "Loads the kernel for arrays like these, or else for large row-major ones, ahead of the first "
          "call.")
      .def(
          "source",
          [](const HeldGemm& self, nb::handle a, nb::handle b, nb::handle out) {
            return self.gemm.source(example_of(self, a, b, out));
          },
          "a"_a = nb::none(), "b"_a = nb::none(), nb::kw_only(), "out"_a = nb::none(),
          "The text of that kernel. The CPU backend has none.");
}

}  // namespace peerloom::python
