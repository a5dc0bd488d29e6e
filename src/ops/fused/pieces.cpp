#include "ops/fused/pieces.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace peerloom::ops::fused {
namespace {

/// Some rows of each part, in the workspace.
struct Piece {
  std::int64_t first;
  /// [parts, rows, width]
  Tensor all;
  /// This rank's part of that.
  Tensor own;

  std::int64_t rows() const { return all.shape[1]; }
  View own_view() const { return {own.data, static_cast<std::size_t>(rows() * all.shape[2]), own.type}; }
  View whole_view() const {
    return {all.data, own_view().count * static_cast<std::size_t>(all.shape[0]), all.type};
  }
};

void gather_and_multiply(const Checked& checked, const Piece& piece, const Steps& steps) {
  const auto rows_in = [&](const Tensor& matrix) {
    return in_blocks(matrix, piece.all.shape[0]).slice(1, piece.first, piece.rows());
  };
  const GemmOptions copy{checked.plan.type};
  Product product = checked.product;
  steps.multiply(copy, moving(piece.own, product.a.slice(0, piece.first, piece.rows())));
  steps.communicate(piece.own_view(), piece.whole_view());
  product.a = piece.all;
  product.d = rows_in(product.d);
  if (product.c) product.c = rows_in(*product.c);
  steps.multiply(checked.plan, product);
  if (checked.gathered) steps.multiply(copy, moving(rows_in(*checked.gathered), piece.all));
}

void multiply_and_reduce(const Checked& checked, const Piece& piece, const Steps& steps) {
  const auto& [type, activation, tf32, tile] = checked.plan;
  const Product& product = checked.product;
  steps.multiply({type, Activation::none, tf32, tile},
                 {.a = in_blocks(product.a, piece.all.shape[0]).slice(1, piece.first, piece.rows()),
                  .b = product.b,
                  .d = piece.all,
                  .alpha = product.alpha});
  steps.communicate(piece.whole_view(), piece.own_view());
  steps.multiply({type, activation},
                 moving(product.d.slice(0, piece.first, piece.rows()), piece.own, product.bias));
}

}  // namespace

void run_in_pieces(const Checked& checked, int rank, int ranks, std::span<std::byte> workspace,
                   const Steps& steps) {
  const DataType type = checked.plan.type;
  const std::int64_t parts = checked.call.collective == Collective::all_reduce ? 1 : ranks;
  const std::size_t most =
      workspace.size() / std::max<std::size_t>(parts * checked.width() * size_of(type), 1);
  // In whole tiles, if they fit.
  const auto step = static_cast<std::int64_t>(most < 128 ? most : round_down(most, 128));
  for (std::int64_t first = 0; first < checked.rows(); first += step) {
    const Dimensions shape{parts, std::min(step, checked.rows() - first), checked.width()};
    const Tensor all{workspace.data(), type, shape, strides_of(shape)};
    const Tensor own{
        all.slice(0, parts == 1 ? 0 : rank, 1).data, type, {shape[1], shape[2]}, {all.strides[1], 1}};
    const bool gathers = checked.call.collective == Collective::all_gather;
    (gathers ? gather_and_multiply : multiply_and_reduce)(checked, {first, all, own}, steps);
  }
}

}  // namespace peerloom::ops::fused
