#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tune/outcome.hpp"

namespace peerloom::tune {

struct Point {
  std::size_t bytes = 0;
  double time_us = 0;
};

struct Curve {
  /// Plain text.
  std::string name;
  /// Of the page's style sheet.
  std::string classes;
  std::vector<Point> points{};
};

/// A stretch of the strip under a chart.
struct Band {
  std::string name;
  std::string classes;
  Sizes sizes;
};

enum class Quantity : std::uint8_t { latency, bandwidth };

/// An SVG element. There is at least one point, and no size or time is 0.
std::string draw_chart(Quantity quantity, std::span<const Curve> curves, std::span<const Band> bands);

}  // namespace peerloom::tune
