#include "collectives.hpp"

#include <ATen/ATen.h>

#include <algorithm>

#include "reductions.hpp"
#include "tensors.hpp"

namespace peerloom::adapter {
namespace {

using c10d::OpType;

void check_like(const char* call, const at::Tensor& tensor, const at::Tensor& like) {
  TORCH_CHECK_VALUE(tensor.layout() == at::kStrided, "peerloom: ", call, " takes only dense tensors");
  TORCH_CHECK_VALUE(tensor.device() == like.device(), "peerloom: ", call, " has tensors on ", like.device(),
                    " and on ", tensor.device());
  TORCH_CHECK_TYPE(tensor.dtype() == like.dtype(), "peerloom: ", call, " has tensors of ", like.dtype(),
                   " and of ", tensor.dtype());
}

bool have_one_count(at::TensorList list) {
  return std::ranges::all_of(list,
                             [&](const at::Tensor& tensor) { return tensor.numel() == list[0].numel(); });
}

std::vector<std::size_t> counts_in(at::TensorList list) {
  std::vector<std::size_t> counts;
  for (const at::Tensor& tensor : list) counts.push_back(tensor.numel() * units_of(tensor));
  return counts;
}

at::Tensor room_for(at::TensorList list) {
  std::int64_t total = 0;
  for (const at::Tensor& tensor : list) total += tensor.numel();
  return at::empty({total}, list[0].options());
}

/// Calls `visit` with each tensor, and with the part of `joined` that stands for it.
template <class Visit>
void each_part(at::TensorList list, const at::Tensor& joined, const Visit& visit) {
  std::int64_t first = 0;
  for (const at::Tensor& tensor : list) {
    visit(tensor, joined.narrow(0, first, tensor.numel()).view(tensor.sizes()));
    first += tensor.numel();
  }
}

at::Tensor join(at::TensorList list) {
  at::Tensor joined = room_for(list);
  each_part(list, joined, [](const at::Tensor& tensor, const at::Tensor& part) { part.copy_(tensor); });
  return joined;
}

void spread(at::TensorList list, const at::Tensor& joined) {
  each_part(list, joined, [](const at::Tensor& tensor, const at::Tensor& part) { tensor.copy_(part); });
}

void gather_into_list(const Context& context, const Tensors& outputs, const at::Tensor& input) {
  const at::Tensor from = packed(input);
  const at::Tensor to = room_for(outputs);
  if (have_one_count(outputs)) {
    context.group.all_gather(view_of(from), view_of(to), {.stream = context.stream});
  } else {
    context.group.all_gather_v(view_of(from), view_of(to), counts_in(outputs), context.stream);
  }
  spread(outputs, to);
}

}  // namespace

int Collectives::checked_rank(const char* call, std::int64_t rank) const {
  TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "peerloom: ", call, " names rank ", rank,
                    ", but the group has ", size_);
  return static_cast<int>(rank);
}

void Collectives::check_list(const char* call, const Tensors& list, const at::Tensor& like,
                             bool same_count) const {
  TORCH_CHECK_VALUE(std::ssize(list) == size_, "peerloom: ", call, " needs a tensor for each of ", size_,
                    " ranks, but has ", list.size());
  check_like(call, like, like);
  for (int rank = 0; rank < size_; ++rank) {
    check_like(call, list[rank], like);
    TORCH_CHECK_VALUE(list[rank].numel() == like.numel() || (!same_count && rank != rank_), "peerloom: in ",
                      call, ", the tensor for rank ", rank, " has the shape ", list[rank].sizes(),
                      ", but needs as many elements as ", like.sizes());
  }
}

void Collectives::check_pairs(const char* call, const Tensors& wholes, const Tensors& parts) const {
  TORCH_CHECK_VALUE(!parts.empty() && wholes.size() == parts.size(), "peerloom: ", call,
                    " needs as many outputs as inputs, and at least one");
  for (std::size_t i = 0; i < parts.size(); ++i) {
    check_like(call, parts[i], wholes[i]);
    check_like(call, wholes[i], parts[i]);
    TORCH_CHECK_VALUE(wholes[i].numel() == size_ * parts[i].numel(), "peerloom: in ", call, " with ", size_,
                      " ranks, the shape ", wholes[i].sizes(), " needs ", size_, " times the elements of ",
                      parts[i].sizes());
  }
}

Job Collectives::all_reduce(const Tensors& tensors, const c10d::ReduceOp& op) const {
  TORCH_CHECK_VALUE(!tensors.empty(), "peerloom: all_reduce needs a tensor");
  for (const at::Tensor& tensor : tensors) {
    if (!tensor.is_sparse()) check_like("all_reduce", tensor, tensor);
    TORCH_CHECK_VALUE(!tensor.is_sparse() || op.op_ == c10d::ReduceOp::SUM,
                      "peerloom: sparse tensors can only be summed");
    check_reduction(tensor, op);
  }
  return {
      OpType::ALLREDUCE, "peerloom:all_reduce", tensors, {}, [op](const Context& context, const Job& job) {
        for (const at::Tensor& tensor : job.outputs)
          tensor.is_sparse() ? sum_sparse(context, tensor)
                             : run_reduction(context, Collective::all_reduce, tensor, tensor, op);
      }};
}

Job Collectives::reduce(const at::Tensor& tensor, const c10d::ReduceOp& op, std::int64_t root) const {
  check_like("reduce", tensor, tensor);
  check_reduction(tensor, op);
  return {OpType::REDUCE,
          "peerloom:reduce",
          {tensor},
          {},
          [op, to = checked_rank("reduce", root)](const Context& context, const Job& job) {
            run_reduction(context, Collective::reduce, job.outputs[0], job.outputs[0], op, to);
          }};
}

Job Collectives::reduce_scatter(const Tensors& outputs, const Tensors& inputs,
                                const c10d::ReduceOp& op) const {
  check_pairs("reduce_scatter", inputs, outputs);
  for (const at::Tensor& input : inputs) check_reduction(input, op);
  return {OpType::_REDUCE_SCATTER_BASE, "peerloom:reduce_scatter", outputs, inputs,
          [op](const Context& context, const Job& job) {
            for (std::size_t i = 0; i < job.inputs.size(); ++i)
              run_reduction(context, Collective::reduce_scatter, job.inputs[i], job.outputs[i], op);
          }};
}

Job Collectives::reduce_scatter_list(const at::Tensor& output, const Tensors& inputs,
                                     const c10d::ReduceOp& op) const {
  check_list("reduce_scatter", inputs, output, false);
  check_reduction(output, op);
  return {OpType::REDUCE_SCATTER,
          "peerloom:reduce_scatter",
          {output},
          inputs,
          [op](const Context& context, const Job& job) {
            if (have_one_count(job.inputs))
              return run_reduction(context, Collective::reduce_scatter, join(job.inputs), job.outputs[0], op);
            for (int root = 0; root < context.group.size(); ++root) {
              const at::Tensor term = join(job.inputs[root]);
              run_reduction(context, Collective::reduce, term, term, op, root);
              if (root == context.group.rank()) spread(job.outputs, term);
            }
          }};
}

Job Collectives::broadcast(const at::Tensor& tensor, std::int64_t root) const {
  check_like("broadcast", tensor, tensor);
  return {OpType::BROADCAST,
          "peerloom:broadcast",
          {tensor},
          {},
          [from = checked_rank("broadcast", root)](const Context& context, const Job& job) {
            const bool gives = context.group.rank() == from;
            const at::Tensor data = gives ? packed(job.outputs[0]) : packed_room(job.outputs[0]);
            context.group.broadcast(view_of(data), view_of(data), from, {.stream = context.stream});
            if (!gives) write_back(job.outputs[0], data);
          }};
}

Job Collectives::all_gather(const Tensors& outputs, const Tensors& inputs) const {
  check_pairs("all_gather", outputs, inputs);
  return {OpType::_ALLGATHER_BASE, "peerloom:all_gather", outputs, inputs,
          [](const Context& context, const Job& job) {
            for (std::size_t i = 0; i < job.inputs.size(); ++i) {
              const at::Tensor to = packed_room(job.outputs[i]);
              const at::Tensor from =
                  apart_from(packed(job.inputs[i]), to, context.group.rank() * job.inputs[i].nbytes());
              context.group.all_gather(view_of(from), view_of(to), {.stream = context.stream});
              write_back(job.outputs[i], to);
            }
          }};
}

Job Collectives::all_gather_lists(const Lists& outputs, const Tensors& inputs) const {
  TORCH_CHECK_VALUE(!inputs.empty(), "peerloom: all_gather needs a tensor");
  Lists by_input(inputs.size());
  Tensors all;
  for (const Tensors& of_rank : outputs) {
    TORCH_CHECK_VALUE(of_rank.size() == inputs.size(), "peerloom: all_gather has ", inputs.size(),
                      " inputs, but ", of_rank.size(), " outputs for a rank");
    for (std::size_t i = 0; i < inputs.size(); ++i) by_input[i].push_back(all.emplace_back(of_rank[i]));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) check_list("all_gather", by_input[i], inputs[i], false);
  return {OpType::ALLGATHER, "peerloom:all_gather", all, inputs,
          [by_input](const Context& context, const Job& job) {
            for (std::size_t i = 0; i < by_input.size(); ++i)
              gather_into_list(context, by_input[i], job.inputs[i]);
          }};
}

Job Collectives::gather(const Tensors& outputs, const at::Tensor& input, std::int64_t root) const {
  const int to = checked_rank("gather", root);
  to == rank_ ? check_list("gather", outputs, input, true) : check_like("gather", input, input);
  return {OpType::GATHER,
          "peerloom:gather",
          to == rank_ ? outputs : Tensors(),
          {input},
          [to](const Context& context, const Job& job) {
            const at::Tensor all = job.outputs.empty() ? at::Tensor() : room_for(job.outputs);
            context.group.gather(view_of(packed(job.inputs[0])), all.defined() ? view_of(all) : View(), to,
                                 {.stream = context.stream});
            spread(job.outputs, all);
          }};
}

Job Collectives::scatter(const at::Tensor& output, const Tensors& inputs, std::int64_t root) const {
  const int from = checked_rank("scatter", root);
  from == rank_ ? check_list("scatter", inputs, output, true) : check_like("scatter", output, output);
  return {OpType::SCATTER,
          "peerloom:scatter",
          {output},
          from == rank_ ? inputs : Tensors(),
          [from](const Context& context, const Job& job) {
            const at::Tensor all = job.inputs.empty() ? at::Tensor() : join(job.inputs);
            const at::Tensor to = packed_room(job.outputs[0]);
            context.group.scatter(all.defined() ? view_of(all) : View(), view_of(to), from,
                                  {.stream = context.stream});
            write_back(job.outputs[0], to);
          }};
}

std::vector<std::size_t> Collectives::counts_of(const at::Tensor& tensor, at::IntArrayRef splits) const {
  TORCH_CHECK_VALUE(tensor.dim() != 0, "peerloom: all_to_all cannot split a tensor with no axes");
  const std::int64_t rows = tensor.size(0);
  std::vector<std::int64_t> lengths =
      splits.empty() ? std::vector<std::int64_t>(size_, rows / size_) : splits.vec();
  TORCH_CHECK_VALUE(
      std::ssize(lengths) == size_ && std::ranges::min(lengths) >= 0 && c10::sum_integers(lengths) == rows,
      "peerloom: all_to_all cannot split ", rows, " rows among ", size_, " ranks as ",
      at::IntArrayRef(lengths));
  std::vector<std::size_t> counts(lengths.begin(), lengths.end());
  for (std::size_t& count : counts)
    count *= units_of(tensor) * c10::multiply_integers(tensor.sizes().slice(1));
  return counts;
}

Job Collectives::all_to_all(const at::Tensor& output, const at::Tensor& input, at::IntArrayRef output_splits,
                            at::IntArrayRef input_splits) const {
  check_like("all_to_all", input, output);
  check_like("all_to_all", output, input);
  const bool even = output_splits.empty() && input_splits.empty();
  const auto sent = counts_of(input, input_splits);
  const auto received = counts_of(output, output_splits);
  TORCH_CHECK_VALUE(sent[rank_] == received[rank_], "peerloom: in all_to_all, rank ", rank_,
                    " sends itself another count than it receives");
  return {OpType::ALLTOALL_BASE,
          "peerloom:all_to_all",
          {output},
          {input},
          [=](const Context& context, const Job& job) {
            const at::Tensor to = packed_room(job.outputs[0]);
            const at::Tensor from =
                apart_from(packed(job.inputs[0]), to, even ? std::optional(0) : std::nullopt);
            if (even) {
              context.group.all_to_all(view_of(from), view_of(to), {.stream = context.stream});
            } else {
              context.group.all_to_all_v(view_of(from), sent, view_of(to), received, context.stream);
            }
            write_back(job.outputs[0], to);
          }};
}

Job Collectives::all_to_all_lists(const Tensors& outputs, const Tensors& inputs) const {
  TORCH_CHECK_VALUE(std::ssize(inputs) == size_, "peerloom: all_to_all needs a tensor for each of ", size_,
                    " ranks, but has ", inputs.size());
  check_list("all_to_all", inputs, inputs[rank_], false);
  check_list("all_to_all", outputs, inputs[rank_], false);
  return {OpType::ALLTOALL, "peerloom:all_to_all", outputs, inputs,
          [](const Context& context, const Job& job) {
            const at::Tensor to = room_for(job.outputs);
            context.group.all_to_all_v(view_of(join(job.inputs)), counts_in(job.inputs), view_of(to),
                                       counts_in(job.outputs), context.stream);
            spread(job.outputs, to);
          }};
}

}  // namespace peerloom::adapter
