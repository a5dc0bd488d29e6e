#include "peerloom/fused.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "group.hpp"
#include "product.hpp"

namespace peerloom::python {
namespace {

nb::object gather_and_multiply(HeldGroup& self, nb::handle a, nb::handle b, nb::handle out, nb::handle bias,
                               ActivationName activation, nb::handle gathered, bool tf32, TileSides tile,
                               nb::handle stream) {
  Operands operands("all_gather_matmul", self.device(), stream);
  const Product product = product_of(operands, a, b, out, bias);
  std::optional<Tensor> whole;
  if (!gathered.is_none()) whole = operands.tensor("gathered", gathered, Access::write);
  self.run(operands, [&, chosen = activation_of(activation)](Group& group, std::optional<Stream> on) {
    all_gather_matmul(group, product,
                      {.activation = chosen, .tf32 = tf32, .tile = tile_of(tile), .stream = on}, whole);
  });
  return nb::borrow(out);
}

void bind_reducing(nb::class_<HeldGroup>& type, const char* name,
                   void (*call)(Group&, const Product&, const FusedOptions&), const char* help) {
  type.def(
      name,
      [=](HeldGroup& self, nb::handle a, nb::handle b, nb::handle out, nb::handle bias,
          ActivationName activation, bool tf32, TileSides tile, nb::handle stream) {
        Operands operands(name, self.device(), stream);
        const Product product = product_of(operands, a, b, out, bias);
        self.run(operands, [&, chosen = activation_of(activation)](Group& group, std::optional<Stream> on) {
          call(group, product, {.activation = chosen, .tf32 = tf32, .tile = tile_of(tile), .stream = on});
        });
        return nb::borrow(out);
      },
      "a"_a, "b"_a, nb::kw_only(), "out"_a, "bias"_a = nb::none(), "activation"_a = nb::none(),
      "tf32"_a = false, "tile"_a = nb::none(), "stream"_a = nb::none(), help);
}

nb::object reduce_and_normalise(HeldGroup& self, nb::handle array, nb::handle residual, nb::handle weight,
                                nb::handle out, float epsilon, nb::handle stream) {
  constexpr std::string_view name = "all_reduce_rms_norm";
  Operands operands(name, self.device(), stream);
  const nb::handle result = out.is_none() ? array : out;
  const auto [input, output] = operands.input_and_output(array, result, Arithmetic::any);
  const RmsNorm norm{input, operands.view("the residual", residual, Access::write, Arithmetic::any),
                     operands.view("the weight", weight, Access::read, Arithmetic::any), output, epsilon};
  const std::span shape = operands.borrow("the input", array, Access::read).shape();
  if (const std::int64_t width = shape.empty() ? 1 : shape.back();
      std::cmp_not_equal(width, norm.weight.count))
    refuse(name,
           fmt::format("the input's rows have {} elements, but the weight has {}", width, norm.weight.count));
  const auto expect = [&](const char* role, nb::handle given, decltype(shape) due) {
    if (const std::span found = operands.borrow(role, given, Access::read).shape();
        !std::ranges::equal(found, due))
      refuse(name, fmt::format("the input is [{}], but {} is [{}]", fmt::join(shape, ", "), role,
                               fmt::join(found, ", ")));
  };
  expect("the residual", residual, shape);
  expect("the output", result, shape);
  if (!shape.empty()) expect("the weight", weight, shape.last(1));
  self.run(operands, [&](Group& group, std::optional<Stream> on) { all_reduce_rms_norm(group, norm, on); });
  return nb::borrow(result);
}

}  // namespace

void bind_fused(nb::class_<HeldGroup>& type) {
  type.def(
      "all_gather_matmul", gather_and_multiply, "a"_a, "b"_a, nb::kw_only(), "out"_a, "bias"_a = nb::none(),
      "activation"_a = nb::none(), "gathered"_a = nb::none(), "tf32"_a = false, "tile"_a = nb::none(),
      "stream"_a = nb::none(),
      "Multiplies all ranks' `a`, one below the other, by `b`. `gathered` gets those rows. Returns `out`.");
  bind_reducing(type, "matmul_reduce_scatter", matmul_reduce_scatter,
                "Sums all ranks' `a @ b`, and gives each its share of the rows. Returns `out`.");
  bind_reducing(type, "matmul_all_reduce", matmul_all_reduce, "Sums all ranks' `a @ b`. Returns `out`.");
  type.def(
      "all_reduce_rms_norm", reduce_and_normalise, "array"_a, "residual"_a, "weight"_a, nb::kw_only(),
      "out"_a = nb::none(), "epsilon"_a = 1e-6, "stream"_a = nb::none(),
      "Adds the sum of all ranks' `array` to `residual`, and returns its norm in `out`, or else in `array`.");
}

}  // namespace peerloom::python
