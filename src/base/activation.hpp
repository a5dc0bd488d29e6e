#pragma once

#include "base/names.hpp"
#include "peerloom/gemm_options.hpp"

namespace peerloom {

template <>
struct Names<Activation> {
  static constexpr auto all =
      std::to_array<std::string_view>({"none", "relu", "gelu", "silu", "tanh", "sigmoid"});
};

}  // namespace peerloom
