#pragma once

#include <functional>
#include <span>

#include "ops/fused/product.hpp"

namespace peerloom::ops::fused {

/// What carries out the steps of a product in pieces.
struct Steps {
  std::function<void(const GemmOptions&, const Product&)> multiply;
  /// The call's collective, in place.
  std::function<void(View input, View output)> communicate;
};

/// The way that works anywhere: plain products and collectives take turns, on as many rows as `workspace`
/// holds. It holds at least one of each rank.
void run_in_pieces(const Checked& checked, int rank, int ranks, std::span<std::byte> workspace,
                   const Steps& steps);

}  // namespace peerloom::ops::fused
