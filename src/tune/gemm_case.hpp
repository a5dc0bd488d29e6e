#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backend/device.hpp"
#include "peerloom/gemm_options.hpp"

namespace peerloom::tune {

/// A tensor of random values on a device, with NaNs between and around them, and a copy on the host.
class RandomTensor {
 public:
  /// Values lie within plus and minus `scale`. `offset` elements come before it in its allocation.
  RandomTensor(backend::Device& device, Tensor shape, std::uint64_t seed, double scale = 1,
               std::size_t offset = 0);

  const Tensor& on_device() const { return tensor_; }
  /// All its elements, if there are no gaps between them.
  View view() const;
  /// As it was made, or last downloaded. Indices that it has no axis for, or one of one element, are ignored.
  double at(std::int64_t batch, std::int64_t row, std::int64_t column) const;
  void download();
  /// Makes all of it NaNs, on the device too.
  void spoil();
  /// How many of the NaNs have been overwritten.
  std::size_t count_strays() const;

 private:
  void upload();
  std::size_t position(std::int64_t batch, std::int64_t row, std::int64_t column) const;

  backend::Device* device_;
  Tensor tensor_;
  std::size_t first_ = 0;
  std::vector<std::byte> host_;
  std::shared_ptr<backend::Memory> memory_;
};

/// What a product was made of. `c` and `bias` may be null.
struct Ingredients {
  const RandomTensor* a;
  const RandomTensor* b;
  const RandomTensor* c = nullptr;
  const RandomTensor* bias = nullptr;
  double alpha = 1;
  double beta = 1;
};

/// An element as float64 has it, and how far from that rounding can take it.
struct Expectation {
  double value = 0;
  double allowed = 0;

  bool admits(double found) const { return std::abs(found - value) <= allowed; }
};

Expectation expectation_at(const Ingredients& from, const GemmOptions& plan, std::int64_t batch,
                           std::int64_t row, std::int64_t column);
/// Of a fused product: the ranks' rounded products, with no bias, are summed, and the bias is added to that.
Expectation expectation_of_sum(std::span<const Expectation> products, double bias, const GemmOptions& plan);

/// How many elements of `d` are further from float64's than rounding can explain. If there are more than
/// `most`, so many are drawn.
std::size_t count_wrong(const RandomTensor& d, const Ingredients& from, const GemmOptions& plan,
                        std::size_t most = SIZE_MAX);

/// What a norm was made of, each as rows.
struct NormIngredients {
  std::span<const RandomTensor* const> inputs;
  const RandomTensor* residual;
  const RandomTensor* weight;
  double epsilon;
};

/// The same for all elements of the new residual and of the output.
std::size_t count_wrong_norms(const NormIngredients& from, const RandomTensor& residual,
                              const RandomTensor& output);

}  // namespace peerloom::tune
