#include "ops/fused/norm.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>

#include "backend/cpu/floats.hpp"
#include "base/tensor.hpp"
#include "ops/arguments.hpp"
#include "ops/gemm/problem.hpp"

namespace peerloom::ops::fused {
namespace {

/// Of a row, as much as is widened at a time.
class Stretch {
 public:
  static constexpr std::size_t most = 1024;

  Stretch(ConstView view, std::size_t first, std::size_t count)
      : line_{static_cast<std::byte*>(const_cast<void*>(view.data)) + first * size_of(view.type), 1,
              view.type},
        count_(count) {
    backend::cpu::widen(values(), line_);
  }

  std::span<float> values() { return std::span(room_).first(count_); }
  float& operator[](std::size_t i) { return room_[i]; }
  /// The values are then the rounded ones.
  void store() {
    backend::cpu::narrow(line_, values());
    backend::cpu::widen(values(), line_);
  }

 private:
  backend::cpu::Line line_;
  std::size_t count_;
  std::array<float, most> room_;
};

}  // namespace

std::size_t check(const RmsNorm& norm, std::string_view call) {
  const auto& [input, residual, weight, output, epsilon] = norm;
  gemm::check(GemmOptions{input.type}, call);
  using Named = std::pair<std::string_view, ConstView>;
  const std::array<Named, 4> all{
      {{"input", input}, {"weight", weight}, {"output", output}, {"residual", residual}}};
  for (const auto& [role, view] : all) {
    check_view(call, role, view);
    if (view.type != input.type)
      refuse(call,
             fmt::format("the {} is {}, but the input is {}", role, name_of(view.type), name_of(input.type)));
  }
  if (weight.count == 0 || input.count % weight.count != 0 || residual.count != input.count ||
      output.count != input.count) {
    refuse(
        call,
        fmt::format("input, residual and output have {}, {} and {} elements, and must be as many rows of the "
                    "weight's {}",
                    input.count, residual.count, output.count, weight.count));
  }
  if (std::max(weight.count, input.count / weight.count) > INT_MAX)
    refuse(call, "rows and their lengths are below 2^31");
  if (overlap(residual, input) || overlap(residual, output) || overlap(residual, weight) ||
      overlap(output, weight) || (overlap(output, input) && output.data != input.data)) {
    refuse(call,
           "the residual and the output must not overlap anything, unless the output is the input itself");
  }
  if (std::isnan(epsilon) || epsilon < 0) refuse(call, fmt::format("epsilon is 0 or more, not {}", epsilon));
  return input.count / weight.count;
}

void normalise_on_host(const RmsNorm& norm) {
  const std::size_t width = norm.weight.count;
  for (std::size_t row = 0; row < norm.output.count; row += width) {
    double squares = 0;
    for (std::size_t at = 0; at < width; at += Stretch::most) {
      const std::size_t count = std::min(width - at, Stretch::most);
      Stretch sums(norm.output, row + at, count);
      Stretch residual(norm.residual, row + at, count);
      for (std::size_t i = 0; i < count; ++i) residual[i] += sums[i];
      residual.store();
      for (const double value : residual.values()) squares += value * value;
    }
    const auto scale = static_cast<float>(1 / std::sqrt(squares / static_cast<double>(width) + norm.epsilon));
    for (std::size_t at = 0; at < width; at += Stretch::most) {
      const std::size_t count = std::min(width - at, Stretch::most);
      Stretch result(norm.output, row + at, count);
      Stretch residual(norm.residual, row + at, count);
      Stretch weight(norm.weight, at, count);
      for (std::size_t i = 0; i < count; ++i) result[i] = residual[i] * scale * weight[i];
      result.store();
    }
  }
}

}  // namespace peerloom::ops::fused
