#pragma once

#include <nanobind/stl/pair.h>

#include "base/activation.hpp"
#include "operand.hpp"
#include "peerloom/gemm_options.hpp"

namespace peerloom::python {

using ActivationName = std::optional<std::string_view>;
using TileSides = std::optional<std::pair<int, int>>;

inline Activation activation_of(ActivationName name) {
  return parse<Activation>("activation", name.value_or("none"));
}

inline std::optional<Tile> tile_of(TileSides sides) {
  return sides ? std::optional(Tile{sides->first, sides->second}) : std::nullopt;
}

/// `bias` may be None.
inline Product product_of(Operands& operands, nb::handle a, nb::handle b, nb::handle out, nb::handle bias) {
  Product product{operands.tensor("a", a, Access::read), operands.tensor("b", b, Access::read),
                  operands.tensor("out", out, Access::write)};
  if (!bias.is_none()) product.bias = operands.tensor("bias", bias, Access::read);
  return product;
}

}  // namespace peerloom::python
