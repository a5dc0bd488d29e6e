#include "ops/gemm/host.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <numbers>
#include <vector>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/floats.hpp"

namespace peerloom::ops::gemm {
namespace {

using backend::cpu::Panel;

constexpr std::int64_t panel_side = 1024;

/// Of a matrix in a batch.
struct Area {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t column;
  int rows;
  int columns;
};

int side_from(std::int64_t first, std::int64_t end) {
  return static_cast<int>(std::min(end - first, panel_side));
}

float activated(Activation activation, float x) {
  switch (activation) {
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::gelu: return 0.5F * x * (1 + std::erf(x / std::numbers::sqrt2_v<float>));
    case Activation::silu: return x / (1 + std::exp(-x));
    case Activation::tanh: return std::tanh(x);
    case Activation::sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::none: break;
  }
  return x;
}

using Rooms = std::array<std::vector<float>, 3>;

class HostProduct {
 public:
  HostProduct(const Problem& problem, const GemmOptions& plan, Rooms& rooms)
      : problem_(problem), plan_(plan), sums_(rooms[0]), a_(rooms[1]), b_(rooms[2]) {}

  void run(const Area& area) {
    sums_.assign(static_cast<std::size_t>(area.rows) * area.columns, 0);
    for (std::int64_t done = 0; done < problem_.depth; done += panel_side) {
      const int depth = side_from(done, problem_.depth);
      backend::cpu::multiply({sums_.data(),
                              panel(problem_.a, {area.batch, area.row, done, area.rows, depth}, a_),
                              panel(problem_.b, {area.batch, area.column, done, area.columns, depth}, b_),
                              area.rows, area.columns, depth});
    }
    for (int row = 0; row < area.rows; ++row) {
      finish({area.batch, area.row + row, area.column, 1, area.columns},
             std::span(sums_).subspan(static_cast<std::size_t>(row) * area.columns, area.columns));
    }
  }

 private:
  backend::cpu::Line line(const Matrix& matrix, const Area& area) const {
    return {element_of(matrix, plan_.type, area.batch, area.row, area.column), matrix.column, plan_.type};
  }

  /// Where the BLAS cannot take it as it lies, it is copied to `room`.
  Panel panel(const Matrix& factor, const Area& area, std::vector<float>& room) const {
    const bool deep = is_deep(factor);
    const Matrix lines = deep ? factor : transposed(factor);
    Area part = deep ? area : Area{area.batch, area.column, area.row, area.columns, area.rows};
    if (plan_.type == DataType::float32 && lines.column == 1 && lines.row >= part.columns &&
        lines.row <= INT_MAX / panel_side)
      return {static_cast<const float*>(line(lines, part).first), deep, static_cast<int>(lines.row)};
    const auto length = static_cast<std::size_t>(part.columns);
    room.resize(part.rows * length);
    for (std::size_t at = 0; at < room.size(); at += length, ++part.row)
      backend::cpu::widen(std::span(room).subspan(at, length), line(lines, part));
    return {room.data(), deep, part.columns};
  }

  void finish(const Area& row, std::span<float> sums) {
    for (float& sum : sums) sum *= problem_.alpha;
    for (const auto& [addend, factor] :
         {std::pair(problem_.c, problem_.beta), std::pair(problem_.bias, 1.0F)}) {
      if (addend.data == nullptr) continue;
      a_.resize(sums.size());
      backend::cpu::widen(a_, line(addend, row));
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += factor * a_[i];
    }
    for (float& sum : sums) sum = activated(plan_.activation, sum);
    backend::cpu::narrow(line(problem_.d, row), sums);
  }

  const Problem& problem_;
  const GemmOptions& plan_;
  std::vector<float>& sums_;
  std::vector<float>& a_;
  std::vector<float>& b_;
};

}  // namespace

void run_on_host(const Problem& problem, const GemmOptions& plan) {
  thread_local Rooms rooms;  // Kept, so that a warm call allocates nothing.
  HostProduct product(problem, plan, rooms);
  for (std::int64_t batch = 0; batch < problem.batches; ++batch) {
    for (std::int64_t row = 0; row < problem.rows; row += panel_side) {
      for (std::int64_t column = 0; column < problem.columns; column += panel_side)
        product.run({batch, row, column, side_from(row, problem.rows), side_from(column, problem.columns)});
    }
  }
}

}  // namespace peerloom::ops::gemm
