#include "peerloom/gemm.hpp"

#include "array.hpp"
#include "product.hpp"

namespace peerloom::python {
namespace {

struct HeldGemm {
  Device device;
  Gemm gemm;
};

void make(HeldGemm* self, const Device& device, nb::handle dtype, ActivationName activation, bool tf32,
          TileSides tile, const nb::kwargs& options) {
  GemmOptions plan{data_type_of(dtype), activation_of(activation), tf32};
  plan.tile = tile_of(tile);
  new (self) HeldGemm{device, Gemm(device, plan, options_of(options))};
}

nb::object call(const HeldGemm& self, nb::handle a, nb::handle b, nb::handle c, nb::handle out,
                nb::handle bias, float alpha, float beta, nb::handle stream) {
  Operands operands("Gemm", self.device, stream);
  operands.welcome_host_arrays();
  Product product = product_of(operands, a, b, out, bias);
  if (!c.is_none()) product.c = operands.tensor("c", c, Access::read);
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
  operands.welcome_host_arrays();
  return product_of(operands, a, b, out, nb::none());
}

}  // namespace

void bind_gemm(nb::module_& module) {
  nb::class_<HeldGemm>(module, "Gemm", "A plan for matrix products of any shape on one device.")
      .def("__init__", make, "device"_a, "dtype"_a = "float32", "activation"_a = nb::none(), nb::kw_only(),
           "tf32"_a = false, "tile"_a = nb::none(), "options"_a,
           "`dtype` is float32, float16 or bfloat16. `activation` is 'relu', 'gelu', 'silu', 'tanh' or "
           "'sigmoid'.\n\n`options` are those of `init`, such as `cache_dir`.")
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
