#include "ops/gemm/problem.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/activation.hpp"
#include "base/tensor.hpp"
#include "ops/arguments.hpp"

namespace peerloom::ops::gemm {
namespace {

/// Kernels count rows, columns and tiles in 32 bits, and bulk copies with a sign.
constexpr std::int64_t longest_axis = (std::int64_t{1} << 31) - 1024;
constexpr double most_tiles = 2147483647;

struct Operand {
  std::string_view call;
  std::string_view role;
  const Tensor& tensor;
  Reach reach;

  Operand(std::string_view caller, std::string_view name, const Tensor& given, DataType type, bool is_example)
      : call(caller), role(name), tensor(given), reach(reach_of(call, given)) {
    if (given.type != type)
      refuse(call,
             fmt::format("{} is {}, but the product is of {}", role, name_of(given.type), name_of(type)));
    if (!is_example) check_view(call, role, {given.data, reach.bytes / size_of(type), type});
  }

  std::size_t axes() const { return tensor.shape.size(); }
  /// Counted from the last, which is 1.
  std::int64_t extent(std::size_t axis) const { return tensor.shape[axes() - axis]; }
  std::string describe() const { return fmt::format("{} is {}", role, peerloom::describe(tensor.shape)); }

  void check_writable() const {
    if (overlaps_itself(tensor, reach))
      refuse(call, fmt::format("the strides {} of {} give two of its elements one place",
                               peerloom::describe(tensor.strides), role));
  }
  Matrix matrix() const { return matrix_of(tensor); }
};

void check_shapes(const Operand& a, const Operand& b, const Operand& d) {
  const auto mismatch = [&](std::string_view rule) {
    refuse(d.call, fmt::format("{}, {} and {}, but {}", a.describe(), b.describe(), d.describe(), rule));
  };
  for (const Operand* operand : {&a, &b, &d}) {
    if (operand->axes() != 2 && operand->axes() != 3) mismatch("each needs two axes, or three in a batch");
    if (std::ranges::max(operand->tensor.shape) > longest_axis)
      mismatch(fmt::format("an axis has at most {} elements", longest_axis));
  }
  if (a.extent(1) != b.extent(2) || a.extent(2) != d.extent(2) || b.extent(1) != d.extent(1))
    mismatch("they must be [M, K], [K, N] and [M, N]");
  for (const Operand* factor : {&a, &b}) {
    if (factor->axes() == 3 &&
        (d.axes() != 3 || (factor->extent(3) != d.extent(3) && factor->extent(3) != 1)))
      mismatch("a factor's batch must be the result's, or 1");
  }
  const auto tiles_along = [&](std::size_t axis) {
    return static_cast<double>(divide_up(d.extent(axis), 64));
  };
  if (static_cast<double>(d.axes() == 3 ? d.extent(3) : 1) * tiles_along(2) * tiles_along(1) > most_tiles)
    mismatch("a result has fewer than 2^31 blocks of 64 x 64");
}

void check_apart(const Operand& d, const Operand& other) {
  if (overlap(memory_of(d.call, d.tensor), memory_of(d.call, other.tensor)))
    refuse(d.call, fmt::format("{} lies within the memory of d{}", other.role,
                               other.role == "c" ? ", and is not d itself" : ""));
}

Matrix addend_of(const Operand& c, const Operand& d) {
  const bool batch_fits =
      c.axes() == 2 || (c.axes() == 3 && d.axes() == 3 && (c.extent(3) == 1 || c.extent(3) == d.extent(3)));
  if (!batch_fits || c.extent(2) != d.extent(2) || c.extent(1) != d.extent(1))
    refuse(d.call, fmt::format("{}, but {}", c.describe(), d.describe()));
  return c.matrix();
}

}  // namespace

Matrix matrix_of(const Tensor& tensor) {
  const std::size_t axes = tensor.shape.size();
  const std::int64_t rows = tensor.shape[axes - 2];
  const std::int64_t columns = tensor.shape[axes - 1];
  Matrix made{static_cast<char*>(tensor.data), axes == 3 && tensor.shape[0] != 1 ? tensor.strides[0] : 0,
              tensor.strides[axes - 2], tensor.strides[axes - 1]};
  const auto beyond = [](std::int64_t length) { return (length / 8 + 1) * 8; };
  if (columns == 1) made.column = rows != 1 && made.row == 1 ? beyond(rows) : 1;
  if (rows == 1) made.row = made.column == 1 ? beyond(columns) : 1;
  return made;
}

ConstView memory_of(std::string_view call, const Tensor& tensor) {
  const Reach reach = reach_of(call, tensor);
  return {static_cast<const std::byte*>(tensor.data) - reach.below, reach.bytes, DataType::uint8};
}

void check_result(std::string_view call, std::string_view role, const Tensor& result, DataType type) {
  Operand(call, role, result, type, false).check_writable();
}

void check(const GemmOptions& plan, std::string_view call) {
  using enum DataType;
  if (plan.type != float32 && plan.type != float16 && plan.type != bfloat16)
    refuse(call, fmt::format("the type is float32, float16 or bfloat16, not {}", name_of(plan.type)));
  if (!is_named(plan.activation))
    refuse(call, fmt::format("{} is not an activation", static_cast<int>(plan.activation)));
  if (plan.tf32 && plan.type != float32)
    refuse(call, fmt::format("tf32 is a way to multiply float32, not {}", name_of(plan.type)));
  const auto [rows, columns] = plan.tile.value_or(Tile{});
  if ((rows != 64 && rows != 128) || columns < 64 || columns > 256 || columns % 64 != 0)
    refuse(call, fmt::format("a tile has 64 or 128 rows and 64, 128, 192 or 256 columns, not {} x {}", rows,
                             columns));
}

Problem upright_problem_of(const Product& product, DataType type, bool is_example, std::string_view call) {
  const Operand a(call, "a", product.a, type, is_example);
  const Operand b(call, "b", product.b, type, is_example);
  const Operand d(call, "d", product.d, type, is_example);
  check_shapes(a, b, d);
  d.check_writable();
  const auto keep_apart = [&](const Operand& other) {
    if (!is_example) check_apart(d, other);
  };
  keep_apart(a);
  keep_apart(b);
  Problem problem{.a = a.matrix(),
                  .b = transposed(b.matrix()),
                  .c = {},
                  .bias = {},
                  .d = d.matrix(),
                  .batches = static_cast<detail::u32>(d.axes() == 3 ? d.extent(3) : 1),
                  .rows = static_cast<detail::u32>(d.extent(2)),
                  .columns = static_cast<detail::u32>(d.extent(1)),
                  .depth = static_cast<detail::u32>(a.extent(1)),
                  .alpha = product.alpha,
                  .beta = product.beta};
  if (product.c) {
    const Operand c(call, "c", *product.c, type, is_example);
    const Matrix addend = addend_of(c, d);
    const Matrix& result = problem.d;
    if (addend.data != result.data || addend.batch != result.batch || addend.row != result.row ||
        addend.column != result.column)
      keep_apart(c);
    if (product.beta != 0) problem.c = addend;
  }
  if (product.bias) {
    const Operand bias(call, "bias", *product.bias, type, is_example);
    if (bias.axes() != 1 || bias.extent(1) != d.extent(1))
      refuse(call, fmt::format("{}, but {}, so it must be [{}]", bias.describe(), d.describe(), d.extent(1)));
    keep_apart(bias);
    problem.bias = {static_cast<char*>(bias.tensor.data), 0, 0, bias.tensor.strides[0]};
  }
  // Factors of no depth are not read, and need no kernel for their layout.
  if (problem.depth == 0) {
    problem.a = {nullptr, 0, 2, 1};
    problem.b = transposed(problem.a);
  }
  return problem;
}

Problem problem_of(const Product& product, DataType type, bool is_example, std::string_view call) {
  Problem problem = upright_problem_of(product, type, is_example, call);
  if (is_deep(problem.d)) return problem;
  if (problem.depth != 0) std::swap(problem.a, problem.b);
  std::swap(problem.rows, problem.columns);
  for (Matrix* matrix : {&problem.c, &problem.bias, &problem.d}) *matrix = transposed(*matrix);
  return problem;
}

}  // namespace peerloom::ops::gemm
