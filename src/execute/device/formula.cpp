#include "execute/device/formula.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

namespace peerloom::execute {
namespace {

struct Point {
  int i;
  int rank;
  int value;
};

/// base + step * i + factor * ((rank + shift + turn * i) % ranks)
struct Formula {
  int ranks;
  int shift;
  int turn;
  int factor = 0;
  int step = 0;
  int base = 0;

  int turned(const Point& at) const { return ((at.rank + shift + turn * at.i) % ranks + ranks) % ranks; }
  int miss(const Point& at) const { return at.value - base - step * at.i - factor * turned(at); }
};

/// Takes `factor` from two points of one `i`, and `step` from two of different ones.
bool solve(Formula& formula, const std::vector<Point>& points) {
  const auto pair = std::ranges::adjacent_find(points, {}, &Point::i);
  if (pair != points.end())
    formula.factor = (pair[1].value - pair->value) / (formula.turned(pair[1]) - formula.turned(*pair));
  const Point& first = points.front();
  const Point& last = points.back();
  if (last.i != first.i) formula.step = (formula.miss(last) - formula.miss(first)) / (last.i - first.i);
  formula.base = formula.miss(first);
  return std::ranges::all_of(points, [&](const Point& point) { return formula.miss(point) == 0; });
}

std::string plus(const std::string& sum, int factor, const std::string& term) {
  if (factor == 0) return sum;
  const std::string product = std::abs(factor) == 1 ? term : fmt::format("{} * {}", term, std::abs(factor));
  return factor < 0 ? fmt::format("{} - {}", sum, product) : sum == "0" ? product : sum + " + " + product;
}

std::string spell(const Formula& formula, int count) {
  // `i` is unsigned, so what it is taken from must be no less.
  int shift = formula.shift;
  while (shift + formula.turn * (count - 1) < 0) shift += formula.ranks;
  const std::string turned = plus(shift == 0 ? "rank" : fmt::format("rank + {}", shift), formula.turn, "i");
  return plus(plus(std::to_string(formula.base), formula.step, "i"), formula.factor,
              turned == "rank" ? turned : fmt::format("({}) % {}", turned, formula.ranks));
}

std::optional<std::string> fit_line(std::span<const ByRank> values) {
  const int count = static_cast<int>(values.size());
  const int ranks = static_cast<int>(values.front().size());
  std::vector<Point> points;
  for (int i = 0; i < count; ++i) {
    for (int rank = 0; rank < ranks; ++rank) {
      if (const auto& value = values[i][rank]) points.push_back({i, rank, *value});
    }
  }
  if (points.empty()) return "0";

  // With few ranks several formulas fit. One that rises reads best.
  std::optional<std::string> falling;
  for (const int turn : {0, 1, -1}) {
    for (int shift = 0; shift < ranks; ++shift) {
      Formula formula{ranks, shift, turn};
      if (!solve(formula, points)) continue;
      if (formula.factor >= 0) return spell(formula, count);
      if (!falling) falling = spell(formula, count);
    }
    if (count == 1) break;
  }
  return falling;
}

}  // namespace

std::optional<std::string> fit_formula(std::span<const ByRank> values) {
  if (auto line = fit_line(values); line || values.size() == 1) return line;
  std::vector<std::string> each;
  for (const ByRank& one : values) {
    const auto line = fit_line({&one, 1});
    if (!line) return std::nullopt;
    each.push_back(*line);
  }
  return fmt::format("pick(i, {})", fmt::join(each, ", "));
}

}  // namespace peerloom::execute
