#pragma once

#include <cstdint>
#include <optional>

#include "peerloom/tensor.hpp"

namespace peerloom {

/// `gelu` is the exact one, with the error function.
enum class Activation : std::uint8_t { none, relu, gelu, silu, tanh, sigmoid };

/// The part of the result that one thread block works out.
struct Tile {
  int rows = 128;
  int columns = 128;

  bool operator==(const Tile&) const = default;
};

struct GemmOptions {
  /// Of all operands: float32, float16 or bfloat16. Sums are always in float32.
  DataType type = DataType::float32;
  Activation activation = Activation::none;
  /// Lets tensor cores multiply float32, rounded to 10 bits of fraction.
  bool tf32 = false;
  /// 64 or 128 rows, and 64, 128, 192 or 256 columns. Without one, each call's shape chooses.
  std::optional<Tile> tile{};

  bool operator==(const GemmOptions&) const = default;
};

/// d = activation(alpha * a b + beta * c + bias). Only `d` is written. Strides may be any.
struct Product {
  /// [M, K], [K, N] and [M, N]. A batch has one more axis in front, which those that all share may lack.
  Tensor a{};
  Tensor b{};
  Tensor d{};
  /// [M, N]. It may be `d` itself, and is not read if `beta` is 0.
  std::optional<Tensor> c{};
  /// [N], added to every row.
  std::optional<Tensor> bias{};
  float alpha = 1;
  float beta = 1;
};

/// For a product with a collective. The type is that of its tensors.
struct FusedOptions {
  Activation activation = Activation::none;
  bool tf32 = false;
  std::optional<Tile> tile{};
  /// With a stream, the call is enqueued on it and returns. Without, it returns when it is done.
  std::optional<Stream> stream{};
};

/// Rows as long as `weight`, with no gaps, of float32, float16 or bfloat16.
struct RmsNorm {
  ConstView input{};
  View residual{};
  ConstView weight{};
  /// residual * weight / sqrt(mean(residual^2) + epsilon), row by row. It may be `input` itself.
  View output{};
  float epsilon = 1e-6F;
};

}  // namespace peerloom
