#pragma once

#include <optional>

#include "group/call.hpp"
#include "ops/gemm/problem.hpp"

namespace peerloom::ops::fused {

/// A product with a collective, whose arguments have been checked.
struct Checked {
  group::Call call;
  GemmOptions plan;
  Product product;
  std::optional<Tensor> gathered;
  /// With the rows of all ranks, as far as `a` or `d` has them.
  gemm::Problem problem;

  /// What the ranks share: each one's rows, or in an all-reduce all, and the length of those that they pass.
  std::int64_t rows() const { return static_cast<std::int64_t>(call.count >> 32); }
  std::int64_t width() const { return static_cast<std::int64_t>(call.count & 0xffffffff); }
};

group::Call call_for(group::Call::Kind kind, Collective collective, DataType type, std::uint64_t rows,
                     std::uint64_t width, Activation activation = Activation::none);

// Both throw an `InvalidArgument` that shows what does not fit.

Checked check_gathering(const Product& product, const FusedOptions& options,
                        const std::optional<Tensor>& gathered, int ranks);
/// For `reduce_scatter` and `all_reduce`.
Checked check_reducing(Collective collective, const Product& product, const FusedOptions& options, int ranks);

/// A matrix's rows as a batch of `parts` blocks.
Tensor in_blocks(const Tensor& matrix, std::int64_t parts);

/// A product of no depth, which comes to `from` plus the bias. Adding its -0 changes no value.
Product moving(const Tensor& to, const Tensor& from, const std::optional<Tensor>& bias = {});

}  // namespace peerloom::ops::fused
