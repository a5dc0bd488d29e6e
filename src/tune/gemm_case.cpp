#include "tune/gemm_case.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "backend/cpu/floats.hpp"
#include "base/tensor.hpp"
#include "tune/arithmetic.hpp"

namespace peerloom::tune {
namespace {

constexpr std::byte filler{0xff};
constexpr std::size_t guard_elements = 64;

/// As if it had three axes.
std::array<std::int64_t, 3> extents_of(const Tensor& tensor) {
  std::array<std::int64_t, 3> extents{1, 1, 1};
  std::copy_backward(tensor.shape.begin(), tensor.shape.end(), extents.end());
  return extents;
}

/// What one rounding can change a value by, as a share of it.
double last_place(DataType type) {
  return type == DataType::bfloat16 ? 0x1p-8 : type == DataType::float16 ? 0x1p-11 : 0x1p-23;
}

double activated(Activation activation, double x) {
  switch (activation) {
    case Activation::relu: return std::max(x, 0.0);
    case Activation::gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::silu: return x * (1 + std::tanh(x / 2)) / 2;
    case Activation::tanh: return std::tanh(x);
    case Activation::sigmoid: return (1 + std::tanh(x / 2)) / 2;
    case Activation::none: break;
  }
  return x;
}

}  // namespace

RandomTensor::RandomTensor(backend::Device& device, Tensor shape, std::uint64_t seed, double scale,
                           std::size_t offset)
    : device_(&device), tensor_(shape) {
  const std::size_t size = size_of(shape.type);
  const Reach reach = reach_of("a random tensor", shape);
  first_ = (guard_elements + offset) * size + reach.below;
  host_.assign((2 * guard_elements + offset) * size + reach.bytes, filler);
  const auto [batches, rows, columns] = extents_of(shape);
  // An element's value follows from its indices, and they are written in the order in which they lie.
  const std::int64_t across = shape.strides[shape.strides.size() - 1];
  const std::int64_t down = rows > 1 ? shape.strides[shape.strides.size() - 2] : across;
  const bool by_columns = down == 1 && std::abs(across) > 1;
  const std::int64_t lines = by_columns ? columns : rows;
  std::vector<float> values(static_cast<std::size_t>(by_columns ? rows : columns));
  for (std::int64_t line = 0; line < batches * lines && !values.empty(); ++line) {
    const std::int64_t row = by_columns ? 0 : line % lines;
    const std::int64_t column = by_columns ? line % lines : 0;
    std::uint64_t index =
        scramble(seed + 1) + static_cast<std::uint64_t>((line / lines * rows + row) * columns + column);
    for (float& value : values) {
      value = static_cast<float>(
          scale * (static_cast<double>(static_cast<std::int64_t>(scramble(index) >> 11)) * 0x1p-52 - 1));
      index += by_columns ? static_cast<std::uint64_t>(columns) : 1;
    }
    backend::cpu::narrow(
        {&host_[position(line / lines, row, column)], by_columns ? down : across, shape.type}, values);
  }
  memory_ = device.allocate_for_threads(host_.size());
  tensor_.data = memory_->bytes().data() + first_;
  upload();
}

std::size_t RandomTensor::position(std::int64_t batch, std::int64_t row, std::int64_t column) const {
  const std::array index{batch, row, column};
  const std::size_t axes = tensor_.shape.size();
  std::int64_t elements = 0;
  for (std::size_t axis = 0; axis < axes; ++axis)
    elements += tensor_.shape[axis] != 1 ? index.at(3 - axes + axis) * tensor_.strides[axis] : 0;
  return first_ + static_cast<std::size_t>(elements) * size_of(tensor_.type);
}

double RandomTensor::at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
  return std::get<double>(value_at(tensor_.type, &host_[position(batch, row, column)]));
}

View RandomTensor::view() const {
  const auto [batches, rows, columns] = extents_of(tensor_);
  return {tensor_.data, static_cast<std::size_t>(batches * rows * columns), tensor_.type};
}

void RandomTensor::spoil() {
  std::ranges::fill(host_, filler);
  upload();
}

void RandomTensor::upload() {
  device_->copy(memory_->bytes().data(), host_.data(), host_.size(), {});
  device_->synchronize({});
}

void RandomTensor::download() {
  device_->copy(host_.data(), memory_->bytes().data(), host_.size(), {});
  device_->synchronize({});
}

std::size_t RandomTensor::count_strays() const {
  std::vector<std::byte> rest = host_;
  const auto [batches, rows, columns] = extents_of(tensor_);
  for (std::int64_t line = 0; line < batches * rows; ++line) {
    for (std::int64_t column = 0; column < columns; ++column)
      std::fill_n(&rest[position(line / rows, line % rows, column)], size_of(tensor_.type), filler);
  }
  return rest.size() - static_cast<std::size_t>(std::ranges::count(rest, filler));
}

Expectation expectation_at(const Ingredients& from, const GemmOptions& plan, std::int64_t batch,
                           std::int64_t row, std::int64_t column) {
  const std::int64_t depth = extents_of(from.a->on_device())[2];
  // Tensor cores cut their sums off and do not round them, so errors add up.
  const double per_term = plan.tf32 ? 0x1p-10 : 0x1p-22 * (2 + std::sqrt(static_cast<double>(depth)) / 4);
  double sum = 0;
  double magnitude = 0;
  const auto add = [&](double term) {
    sum += term;
    magnitude += std::abs(term);
  };
  for (std::int64_t k = 0; k < depth; ++k)
    add(from.alpha * from.a->at(batch, row, k) * from.b->at(batch, k, column));
  if (from.c != nullptr) add(from.beta * from.c->at(batch, row, column));
  if (from.bias != nullptr) add(from.bias->at(0, 0, column));
  const double value = activated(plan.activation, sum);
  return {value, per_term * magnitude + (last_place(plan.type) + 0x1p-21) * std::abs(value) + 0x1p-22};
}

Expectation expectation_of_sum(std::span<const Expectation> products, double bias, const GemmOptions& plan) {
  Expectation sum;
  for (const Expectation& product : products)
    sum = {sum.value + product.value, sum.allowed + product.allowed};
  const double value = activated(plan.activation, sum.value + bias);
  // No activation is steeper than this.
  constexpr double slope = 1.2;
  return {value, slope * (sum.allowed +
                          (last_place(plan.type) + 0x1p-21) * (std::abs(sum.value) + std::abs(value)))};
}

std::size_t count_wrong(const RandomTensor& d, const Ingredients& from, const GemmOptions& plan,
                        std::size_t most) {
  const auto [batches, rows, columns] = extents_of(d.on_device());
  const auto count = static_cast<std::size_t>(batches * rows * columns);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < std::min(count, most); ++i) {
    const auto index = static_cast<std::int64_t>(count <= most ? i : scramble(i) % count);
    const std::int64_t batch = index / columns / rows;
    const std::int64_t row = index / columns % rows;
    const std::int64_t column = index % columns;
    if (!expectation_at(from, plan, batch, row, column).admits(d.at(batch, row, column))) ++wrong;
  }
  return wrong;
}

std::size_t count_wrong_norms(const NormIngredients& from, const RandomTensor& residual,
                              const RandomTensor& output) {
  const auto [batches, rows, width] = extents_of(output.on_device());
  const double rounding = last_place(output.on_device().type) + 0x1p-18;
  std::size_t wrong = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    double squares = 0;
    for (std::int64_t i = 0; i < width; ++i) squares += std::pow(residual.at(0, row, i), 2);
    const double root = std::sqrt(squares / static_cast<double>(width) + from.epsilon);
    for (std::int64_t i = 0; i < width; ++i) {
      double sum = 0;
      for (const RandomTensor* input : from.inputs) sum += input->at(0, row, i);
      const double total = sum + from.residual->at(0, row, i);
      const double found = residual.at(0, row, i);
      if (!Expectation{total, rounding * (std::abs(sum) + std::abs(total)) * (1 + rounding) + 0x1p-18}.admits(
              found))
        ++wrong;
      const double norm = found * from.weight->at(0, 0, i) / root;
      if (!Expectation{norm, rounding * std::abs(norm) + 0x1p-22}.admits(output.at(0, row, i))) ++wrong;
    }
  }
  return wrong;
}

}  // namespace peerloom::tune
