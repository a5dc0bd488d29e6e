#pragma once

// What the host and the kernels of matrix products must agree on.

#include "peerloom/device/detail/layout.hpp"

namespace peerloom::detail::gemm {

using i64 = long long;

enum class Activation { none, relu, gelu, silu, tanh, sigmoid };

/// Strides are in elements. One that is absent has no data.
struct Matrix {
  char* data;
  i64 batch;
  i64 row;
  i64 column;
};

/// d = activation(alpha * a b' + beta * c + bias). Both factors have `depth` columns, so that one code reads
/// either. The last three have the result's shape.
struct Problem {
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix bias;
  Matrix d;
  u32 batches;
  u32 rows;
  u32 columns;
  u32 depth;
  float alpha;
  float beta;
};

/// Of the general kernel, unless it has a lone one.
inline constexpr int general_threads = 256;

namespace hopper {

/// A bulk copy loads a square of 16-bit elements, whose rows each fill one pattern of the swizzle.
inline constexpr u32 box = 64;
inline constexpr u32 box_bytes = box * box * 2;
/// And stores one warp's rows of such a square.
inline constexpr u32 strip_rows = 16;
inline constexpr u32 strip_bytes = strip_rows * box * 2;
inline constexpr u32 group_threads = 128;
/// All that a block can have. No two share a multiprocessor.
inline constexpr u32 most_shared_bytes = 227 << 10;

/// The driver's `CUtensorMap`.
struct alignas(128) TensorMap {
  u64 opaque[16];
};

struct Factors {
  TensorMap a;
  TensorMap b;
  /// Of a box of `a`. It is fewer where there are fewer, since filling in for what lies outside is slow. The
  /// stage's other rows then hold anything, and so do rows of the tile that are never stored.
  u32 a_lines;
};

struct Launch {
  Factors factors;
  TensorMap d;
  Problem problem;
};

}  // namespace hopper

}  // namespace peerloom::detail::gemm
