#include "ops/fused/product.hpp"

#include <fmt/core.h>

#include "base/tensor.hpp"
#include "ops/arguments.hpp"

namespace peerloom::ops::fused {
namespace {

using group::Call;

/// `a` is `a_blocks` blocks of rows, and `d` `d_blocks` of as many rows.
void check_rows(std::string_view call, const Product& product, std::int64_t a_blocks, std::int64_t d_blocks) {
  const Dimensions& a = product.a.shape;
  const Dimensions& b = product.b.shape;
  const Dimensions& d = product.d.shape;
  for (const Tensor* tensor : {&product.a, &product.b, &product.d}) reach_of(call, *tensor);
  if (a.size() != 2 || b.size() != 2 || d.size() != 2 || a[1] != b[0] || b[1] != d[1] ||
      a[0] * d_blocks != d[0] * a_blocks) {
    const auto rows = [](std::int64_t blocks) { return blocks == 1 ? "M" : fmt::format("{} M", blocks); };
    refuse(call, fmt::format("a is {}, b is {} and d is {}, but they must be [{}, K], [K, N] and [{}, N]",
                             describe(a), describe(b), describe(d), rows(a_blocks), rows(d_blocks)));
  }
}

void check_shape(std::string_view call, std::string_view role, const Tensor& given, const Dimensions& due) {
  reach_of(call, given);
  if (given.shape != due)
    refuse(call, fmt::format("{} is {}, but must be {}", role, describe(given.shape), describe(due)));
}

void check_apart(std::string_view call, std::string_view written, const Tensor& target, std::string_view role,
                 const std::optional<Tensor>& other) {
  if (other && overlap(gemm::memory_of(call, target), gemm::memory_of(call, *other)))
    refuse(call, fmt::format("{} lies within the memory of {}", role, written));
}

}  // namespace

Call call_for(Call::Kind kind, Collective collective, DataType type, std::uint64_t rows, std::uint64_t width,
              Activation activation) {
  return {.count = rows << 32 | width,
          .kind = kind,
          .collective = collective,
          .type = type,
          .root = static_cast<std::uint16_t>(activation)};
}

Tensor in_blocks(const Tensor& matrix, std::int64_t parts) {
  const std::int64_t rows = matrix.shape[0] / parts;
  return {matrix.data,
          matrix.type,
          {parts, rows, matrix.shape[1]},
          {rows * matrix.strides[0], matrix.strides[0], matrix.strides[1]}};
}

Product moving(const Tensor& to, const Tensor& from, const std::optional<Tensor>& bias) {
  const std::size_t axes = to.shape.size();
  return {.a = {nullptr, to.type, {to.shape[axes - 2], 0}, {0, 0}},
          .b = {nullptr, to.type, {0, to.shape[axes - 1]}, {0, 0}},
          .d = to,
          .c = from,
          .bias = bias,
          .alpha = -1};
}

Checked check_gathering(const Product& product, const FusedOptions& options,
                        const std::optional<Tensor>& gathered, int ranks) {
  constexpr std::string_view name = "all_gather_matmul";
  const GemmOptions plan{product.d.type, options.activation, options.tf32, options.tile};
  gemm::check(plan, name);
  check_rows(name, product, 1, ranks);
  Product blocks = product;
  blocks.d = in_blocks(product.d, ranks);
  if (product.c) {
    check_shape(name, "c", *product.c, product.d.shape);
    blocks.c = in_blocks(*product.c, ranks);
  }
  gemm::Problem problem = gemm::upright_problem_of(blocks, plan.type, false, name);
  problem.d = gemm::matrix_of(product.d);
  if (product.c && problem.c.data != nullptr) problem.c = gemm::matrix_of(*product.c);
  if (gathered) {
    using Named = std::pair<const char*, std::optional<Tensor>>;
    check_shape(name, "gathered", *gathered, {product.d.shape[0], product.a.shape[1]});
    gemm::check_result(name, "gathered", *gathered, plan.type);
    for (const auto& [role, other] : {Named("a", product.a), Named("b", product.b), Named("d", product.d),
                                      Named("c", product.c), Named("bias", product.bias)})
      check_apart(name, "gathered", *gathered, role, other);
    gemm::problem_of(moving(in_blocks(*gathered, ranks), product.a), plan.type, false, name);
  }
  // Each rank has columns of its own, and may activate them as it likes.
  return {
      call_for(Call::Kind::matmul, Collective::all_gather, plan.type, product.a.shape[0], product.a.shape[1]),
      plan, product, gathered, problem};
}

Checked check_reducing(Collective collective, const Product& product, const FusedOptions& options,
                       int ranks) {
  const std::string_view name = group::fused_name({.kind = Call::Kind::matmul, .collective = collective});
  const GemmOptions plan{product.d.type, options.activation, options.tf32, options.tile};
  gemm::check(plan, name);
  check_rows(name, product, collective == Collective::reduce_scatter ? ranks : 1, 1);
  if (product.c) refuse(name, "it takes no c");
  Product first_block = product;
  first_block.a = product.a.slice(0, 0, product.d.shape[0]);
  gemm::Problem problem = gemm::upright_problem_of(first_block, plan.type, false, name);
  check_apart(name, "d", product.d, "a", product.a);
  if (problem.depth != 0) problem.a = gemm::matrix_of(product.a);
  problem.rows = static_cast<detail::u32>(product.a.shape[0]);
  return {call_for(Call::Kind::matmul, collective, plan.type, product.d.shape[0], product.d.shape[1],
                   options.activation),
          plan,
          product,
          {},
          problem};
}

}  // namespace peerloom::ops::fused
