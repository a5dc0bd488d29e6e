#pragma once

// The options of the commands that time matrix products.

#include "command.hpp"
#include "tune/gemm_meter.hpp"

namespace peerloom::cli {

/// As they were typed.
struct ProductArguments {
  std::optional<std::string> type, activation, tile;
  std::vector<std::string> shapes;
  bool transposed = false;
  bool tf32 = false;
};

/// What they mean. There is at least one shape.
struct Products {
  GemmOptions plan{};
  std::vector<tune::GemmShape> shapes{};
};

void add_type_option(const Command& command, ProductArguments& typed);
/// All but `--tile`.
void add_product_options(const Command& command, ProductArguments& typed);
void add_tile_option(const Command& command, ProductArguments& typed);

/// No extent may be below `least`.
Products interpret(std::string_view call, const ProductArguments& typed, int least);

}  // namespace peerloom::cli
