#include "reductions.hpp"

#include <ATen/ATen.h>

#include <array>
#include <numeric>

#include "peerloom/error.hpp"
#include "tensors.hpp"

namespace peerloom::adapter {
namespace {

using Op = c10d::ReduceOp;

bool is_bitwise(Op::RedOpType op) { return op == Op::BAND || op == Op::BOR || op == Op::BXOR; }
bool is_short_integer(at::ScalarType type) { return type == at::kShort || type == at::kUInt16; }

Reduce reduce_for(Op::RedOpType op) {
  switch (op) {
    case Op::AVG: return Reduce::average;
    case Op::PRODUCT: return Reduce::product;
    case Op::MIN: return Reduce::min;
    case Op::MAX: return Reduce::max;
    default: return Reduce::sum;
  }
}

/// Of a packed tensor, with complex numbers as pairs.
View numbers_of(const at::Tensor& tensor) {
  if (!tensor.is_complex()) return view_of(tensor);
  return {tensor.data_ptr(), 2 * static_cast<std::size_t>(tensor.numel()),
          *data_type_for(c10::toRealValueType(tensor.scalar_type()))};
}

/// Peerloom has no such operations, so each rank gets the terms and combines them itself.
void reduce_bitwise(const Context& context, Collective collective, const at::Tensor& input,
                    const at::Tensor& output, Op::RedOpType op, int root) {
  Group& group = context.group;
  const bool gets_result = collective != Collective::reduce || group.rank() == root;
  const at::Tensor terms = at::empty({gets_result ? group.size() : 0, output.numel()}, output.options());
  const at::Tensor own = packed(input);
  const Collective move = collective == Collective::all_reduce ? Collective::all_gather
                          : collective == Collective::reduce   ? Collective::gather
                                                               : Collective::all_to_all;
  group.run({move, view_of(own), view_of(terms), Reduce::sum, root, {.stream = context.stream}});
  if (!gets_result) return;
  const at::Tensor result = terms[0];
  for (int rank = 1; rank < group.size(); ++rank)
    op == Op::BAND  ? result.bitwise_and_(terms[rank])
    : op == Op::BOR ? result.bitwise_or_(terms[rank])
                    : result.bitwise_xor_(terms[rank]);
  write_back(output, result);
}

void reduce_numbers(const Context& context, Collective collective, const at::Tensor& input,
                    const at::Tensor& output, const Op& op, int root) {
  Group& group = context.group;
  const bool gets_result = collective != Collective::reduce || group.rank() == root;
  const bool widens = is_short_integer(input.scalar_type());
  at::Tensor from = widens ? packed(input.to(at::kInt)) : packed(input);
  const at::Tensor to = input.is_same(output) ? from
                        : widens              ? at::empty(output.sizes(), from.options())
                                              : packed_room(output);
  if (collective == Collective::reduce_scatter)
    from = apart_from(from, to, -group.rank() * static_cast<std::ptrdiff_t>(to.nbytes()));

  const bool is_any = input.scalar_type() == at::kBool && op.op_ == Op::SUM;
  CollectiveCall call{collective,     numbers_of(from),
                      numbers_of(to), is_any ? Reduce::max : reduce_for(op),
                      root,           {.stream = context.stream}};
  at::Tensor factor;
  if (op.op_ == Op::PREMUL_SUM) {
    const auto& given = static_cast<const c10d::NCCLPreMulSumSupplement&>(*op.supplement_);
    if (given.tensor_factor.defined())
      factor = given.tensor_factor.to(from.device(), c10::toRealValueType(from.scalar_type()));
    call.options.factor = factor.defined() ? Factor::at(factor.data_ptr()) : Factor(given.double_factor);
  }
  group.run(call);
  if (gets_result) write_back(output, to);
}

/// Whether the call that the group gets would serve another type or operation too.
bool is_disguised(at::ScalarType type, Op::RedOpType op) { return is_bitwise(op) || !data_type_for(type); }

/// Lets the group compare what a disguised call hides, with no wait on the host: it goes into the type and
/// the operation of an empty call. Those that share a stand-in differ in the call that follows.
void announce(const Context& context, at::ScalarType type, Op::RedOpType op) {
  const DataType stand_in = type == at::kBool     ? DataType::float8_e4m3
                            : type == at::kShort  ? DataType::float16
                            : type == at::kUInt16 ? DataType::bfloat16
                                                  : *data_type_for(c10::toRealValueType(type));
  const Reduce reduce = op == Op::BAND ? Reduce::min : op == Op::BOR ? Reduce::max : reduce_for(op);
  const View nothing{nullptr, 0, stand_in};
  context.group.all_reduce(nothing, nothing, reduce, {.stream = context.stream});
}

/// In the order of `RedOpType`.
constexpr std::array op_names{"SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR", "PREMUL_SUM"};

}  // namespace

void check_reduction(const at::Tensor& tensor, const Op& op) {
  const at::ScalarType type = tensor.scalar_type();
  if (is_bitwise(op)) {
    TORCH_CHECK(at::isIntegralType(type, true),
                "peerloom: a bitwise reduction cannot take a non-integral dtype, ", type);
    return;
  }
  TORCH_CHECK_VALUE(op.op_ < Op::UNUSED, "peerloom: there is no such reduction");
  TORCH_CHECK_TYPE(data_type_for(c10::toRealValueType(type)) || type == at::kBool || is_short_integer(type),
                   "peerloom cannot reduce tensors of ", type);
  TORCH_CHECK_VALUE(
      !tensor.is_complex() || op.op_ == Op::SUM || op.op_ == Op::AVG || op.op_ == Op::PREMUL_SUM,
      "peerloom: complex tensors can only be summed or averaged");
  TORCH_CHECK_TYPE(type != at::kBool || op.op_ != Op::AVG, "peerloom cannot average tensors of bool");
  if (op.op_ != Op::PREMUL_SUM) return;
  TORCH_CHECK_TYPE(!at::isIntegralType(type, true),
                   "peerloom: PREMUL_SUM takes floating-point tensors, not those of ", type);
  TORCH_CHECK_VALUE(op.supplement_, "peerloom: PREMUL_SUM needs a factor");
}

void run_reduction(const Context& context, Collective collective, const at::Tensor& input,
                   const at::Tensor& output, const Op& op, int root) {
  const at::ScalarType type = input.scalar_type();
  if (!is_disguised(type, op)) return reduce_numbers(context, collective, input, output, op, root);
  try {
    announce(context, type, op);
    is_bitwise(op) ? reduce_bitwise(context, collective, input, output, op, root)
                   : reduce_numbers(context, collective, input, output, op, root);
  } catch (const Mismatch& error) {
    throw Mismatch(c10::str(error.what(), " (this rank asked for ", op_names.at(op.op_), " of ", type,
                            ", which begins with a call of count 0)"));
  }
}

void sum_sparse(const Context& context, const at::Tensor& tensor) {
  if (is_disguised(tensor.scalar_type(), Op::SUM)) announce(context, tensor.scalar_type(), Op::SUM);
  Group& group = context.group;
  const at::Tensor own = tensor.coalesce();
  const at::Tensor count = at::full({1}, own._nnz(), own._indices().options());
  const at::Tensor gathered = at::empty({group.size()}, count.options());
  group.all_gather(view_of(count), view_of(gathered), {.stream = context.stream});
  const at::Tensor counts = gathered.cpu();
  group.status().check();
  const std::span<const std::int64_t> entries(counts.const_data_ptr<std::int64_t>(),
                                              static_cast<std::size_t>(group.size()));

  // One entry a row.
  const auto gather_rows = [&](const at::Tensor& rows) {
    std::vector<std::int64_t> shape = rows.sizes().vec();
    shape[0] = std::reduce(entries.begin(), entries.end());
    at::Tensor all = at::empty(shape, rows.options());
    std::vector<std::size_t> units(entries.begin(), entries.end());
    for (std::size_t& length : units)
      length *= units_of(rows) * c10::multiply_integers(rows.sizes().slice(1));
    group.all_gather_v(view_of(packed(rows)), view_of(all), units, context.stream);
    return all;
  };
  const at::Tensor indices = gather_rows(own._indices().t()).t();
  const at::Tensor values = gather_rows(own._values());
  tensor.copy_(at::_sparse_coo_tensor_unsafe(indices, values, tensor.sizes(), tensor.options()).coalesce());
}

}  // namespace peerloom::adapter
