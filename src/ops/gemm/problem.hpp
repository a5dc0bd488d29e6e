#pragma once

#include <cstdlib>
#include <string_view>

#include "peerloom/device/detail/gemm_layout.hpp"
#include "peerloom/gemm_options.hpp"

namespace peerloom::ops::gemm {

using detail::gemm::Matrix;
using detail::gemm::Problem;

/// Throws an `InvalidArgument` unless a plan can be made of these.
void check(const GemmOptions& plan, std::string_view call = "Gemm");

/// Throws an `InvalidArgument` that shows the shapes or types unless they fit. An example needs no memory.
Problem upright_problem_of(const Product& product, DataType type, bool is_example, std::string_view call);
/// The same, but where the result lies column by column, the problem is that of its transpose.
Problem problem_of(const Product& product, DataType type, bool is_example = false,
                   std::string_view call = "Gemm");

/// Throws an `InvalidArgument` that names `role` unless a product of `type` can be written there.
void check_result(std::string_view call, std::string_view role, const Tensor& result, DataType type);

/// Of two axes, or three. One of a single element gets the stride that suits bulk copies.
Matrix matrix_of(const Tensor& tensor);

/// From its lowest element to its highest. Throws as `reach_of` does.
ConstView memory_of(std::string_view call, const Tensor& tensor);

inline bool is_empty(const Problem& problem) {
  return problem.batches == 0 || problem.rows == 0 || problem.columns == 0;
}

/// Whether a matrix's elements are nearer along a row than along a column.
inline bool is_deep(const Matrix& matrix) { return std::abs(matrix.column) <= std::abs(matrix.row); }

inline Matrix transposed(const Matrix& matrix) {
  return {matrix.data, matrix.batch, matrix.column, matrix.row};
}

inline char* element_of(const Matrix& matrix, DataType type, std::int64_t batch, std::int64_t row,
                        std::int64_t column) {
  return matrix.data + (batch * matrix.batch + row * matrix.row + column * matrix.column) *
                           static_cast<std::int64_t>(size_of(type));
}

}  // namespace peerloom::ops::gemm
