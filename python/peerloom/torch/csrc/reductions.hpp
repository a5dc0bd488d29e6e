#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "job.hpp"

namespace peerloom::adapter {

/// Throws unless tensors of this type can be reduced so.
void check_reduction(const at::Tensor& tensor, const c10d::ReduceOp& op);

/// An all-reduce, a reduce-scatter or a reduce, of tensors of any type and strides. They may overlap.
void run_reduction(const Context& context, Collective collective, const at::Tensor& input,
                   const at::Tensor& output, const c10d::ReduceOp& op, int root = 0);

/// In place.
void sum_sparse(const Context& context, const at::Tensor& tensor);

}  // namespace peerloom::adapter
