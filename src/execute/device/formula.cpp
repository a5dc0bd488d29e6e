#include "execute/device/formula.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace peerloom::execute {
namespace {

struct Point {
  int rank;
  int value;
};

std::string spell(int base, int factor, int shift, int ranks) {
  if (factor == 0) return std::to_string(base);
  std::string term = shift == 0 ? "rank" : fmt::format("(rank + {}) % {}", shift, ranks);
  if (std::abs(factor) != 1) term = fmt::format("{} * {}", term, std::abs(factor));
  if (factor < 0) return fmt::format("{} - {}", base, term);
  return base == 0 ? term : fmt::format("{} + {}", base, term);
}

}  // namespace

std::optional<std::string> fit_formula(std::span<const std::optional<int>> values) {
  const int ranks = static_cast<int>(values.size());
  std::vector<Point> points;
  for (int rank = 0; rank < ranks; ++rank) {
    if (const auto& value = values[static_cast<std::size_t>(rank)]) points.push_back({rank, *value});
  }
  if (points.size() < 2) return std::to_string(points.empty() ? 0 : points.front().value);

  // With few ranks several formulas fit. One that rises reads best.
  std::optional<std::string> falling;
  for (int shift = 0; shift < ranks; ++shift) {
    const auto turned = [&](const Point& point) { return (point.rank + shift) % ranks; };
    const int factor = (points[1].value - points[0].value) / (turned(points[1]) - turned(points[0]));
    const int base = points[0].value - factor * turned(points[0]);
    const auto fits = [&](const Point& point) { return base + factor * turned(point) == point.value; };
    if (!std::ranges::all_of(points, fits)) continue;
    if (factor >= 0) return spell(base, factor, shift, ranks);
    if (!falling) falling = spell(base, factor, shift, ranks);
  }
  return falling;
}

}  // namespace peerloom::execute
