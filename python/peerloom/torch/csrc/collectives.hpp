#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "job.hpp"

namespace peerloom::adapter {

/// Checks the arguments of one rank's collective calls, and makes jobs of them. Lists of pairs are the
/// coalesced forms.
class Collectives {
 public:
  using Lists = std::vector<Tensors>;

  Collectives(int rank, int size) : rank_(rank), size_(size) {}

  Job all_reduce(const Tensors& tensors, const c10d::ReduceOp& op) const;
  Job reduce(const at::Tensor& tensor, const c10d::ReduceOp& op, std::int64_t root) const;
  Job reduce_scatter(const Tensors& outputs, const Tensors& inputs, const c10d::ReduceOp& op) const;
  Job reduce_scatter_list(const at::Tensor& output, const Tensors& inputs, const c10d::ReduceOp& op) const;
  Job broadcast(const at::Tensor& tensor, std::int64_t root) const;
  Job all_gather(const Tensors& outputs, const Tensors& inputs) const;
  /// `outputs[r][i]` gets `inputs[i]` of rank r.
  Job all_gather_lists(const Lists& outputs, const Tensors& inputs) const;
  /// The list is empty but at the root.
  Job gather(const Tensors& outputs, const at::Tensor& input, std::int64_t root) const;
  Job scatter(const at::Tensor& output, const Tensors& inputs, std::int64_t root) const;
  /// The splits are along the first axis, and even if there are none.
  Job all_to_all(const at::Tensor& output, const at::Tensor& input, at::IntArrayRef output_splits,
                 at::IntArrayRef input_splits) const;
  Job all_to_all_lists(const Tensors& outputs, const Tensors& inputs) const;

  int checked_rank(const char* call, std::int64_t rank) const;

 private:
  void check_list(const char* call, const Tensors& list, const at::Tensor& like, bool same_count) const;
  void check_pairs(const char* call, const Tensors& wholes, const Tensors& parts) const;
  std::vector<std::size_t> counts_of(const at::Tensor& tensor, at::IntArrayRef splits) const;

  int rank_;
  int size_;
};

}  // namespace peerloom::adapter
