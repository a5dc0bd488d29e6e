#include "products.hpp"

#include "base/activation.hpp"
#include "values.hpp"

namespace peerloom::cli {

void add_type_option(const Command& command, ProductArguments& typed) {
  command.add("-d,--type", "NAME", typed.type, "float32, float16 or bfloat16 [float32]");
}

void add_product_options(const Command& command, ProductArguments& typed) {
  add_type_option(command, typed);
  command.add("--shape", "MxNxK", typed.shapes, "One or several [1024x1024x1024]");
  command.add("--activation", "NAME", typed.activation, "none, relu, gelu, silu, tanh or sigmoid [none]");
  command.add_flag("--transposed", typed.transposed, "B is column-major, as a linear layer's weights are");
  command.add_flag("--tf32", typed.tf32, "Let tensor cores multiply float32");
}

void add_tile_option(const Command& command, ProductArguments& typed) {
  command.add("--tile", "MxN", typed.tile, "Of the result, for each block [chosen by the shape]");
}

Products interpret(std::string_view call, const ProductArguments& typed, int least) {
  Products products{{parse_type(typed.type.value_or("float32")),
                     parse<Activation>("--activation", typed.activation.value_or("none")), typed.tf32}};
  if (typed.tile) {
    const std::vector<std::int64_t> sides = parse_extents("--tile", *typed.tile, "MxN", 0);
    products.plan.tile = Tile{static_cast<int>(sides[0]), static_cast<int>(sides[1])};
  }
  for (const std::string& text : typed.shapes) {
    const std::vector<std::int64_t> sides = parse_extents("--shape", text, "MxNxK", least);
    products.shapes.push_back({sides[0], sides[1], sides[2], typed.transposed});
  }
  if (products.shapes.empty()) products.shapes.push_back({1024, 1024, 1024, typed.transposed});
  tune::check_products(call, products.plan, products.shapes);
  return products;
}

}  // namespace peerloom::cli
