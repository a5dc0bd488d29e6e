#include "tune/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.hpp"
#include "plan/show/svg.hpp"

namespace peerloom::tune {
namespace {

constexpr double width = 560;
constexpr double height = 380;
constexpr double left = 58;
constexpr double right = width - 26;
constexpr double top = 30;
constexpr double bottom = height - 58;

struct Extent {
  double low = std::numeric_limits<double>::max();
  double high = std::numeric_limits<double>::lowest();

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  double share(double value) const { return (value - low) / (high - low); }
};

class Chart {
 public:
  Chart(Quantity quantity, std::span<const Curve> curves) : latency_(quantity == Quantity::latency) {
    for (const Curve& curve : curves) {
      for (const Point& point : curve.points) {
        across_.include(std::log2(point.bytes));
        up_.include(value_of(point));
      }
    }
    across_ = {across_.low - 0.4, across_.high + 0.4};
    if (latency_) {
      up_ = {std::floor(up_.low), std::floor(up_.high) + 1};
      return;
    }
    step_ = std::pow(10, std::floor(std::log10(up_.high)) - 1);
    for (const double factor : {2.0, 2.5, 2.0, 2.0}) step_ *= up_.high / step_ > 6 ? factor : 1;
    up_ = {0, std::ceil(up_.high / step_) * step_};
  }

  std::string axes() const {
    std::string text = fmt::format(R"(<text class="title" x="{}" y="16">{}</text>)", left, title());
    for (int tick = 0; tick <= std::lround((up_.high - up_.low) / step_); ++tick) {
      const double value = up_.low + tick * step_;
      text += fmt::format(
          R"(<path class="grid" d="M{0} {2:.1f}H{1}"/><text x="{3}" y="{2:.1f}" dy="4" text-anchor="end">{4:g}</text>)",
          left, right, y_of(value), left - 6, latency_ ? std::pow(10, value) : value);
    }
    const int stride = static_cast<int>((across_.high - across_.low) / 7) + 1;
    for (int power = static_cast<int>(std::ceil(across_.low)); power <= across_.high; power += stride)
      text += size_tick(std::size_t{1} << power);
    if (std::ceil(across_.low) > across_.high)
      text += size_tick(static_cast<std::size_t>(std::llround(std::exp2((across_.low + across_.high) / 2))));
    return text +
           fmt::format(R"(<text x="{}" y="{}" text-anchor="end">winner</text>)", left - 6, bottom + 43);
  }

  std::string draw(const Curve& curve) const {
    std::string line;
    std::string dots;
    for (const Point& point : curve.points) {
      const double x = x_of(std::log2(point.bytes));
      const double y = y_of(value_of(point));
      line += fmt::format("{:.1f},{:.1f} ", x, y);
      dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.2"/>)", x, y);
    }
    return fmt::format(R"(<g class="curve {}"><title>{}</title><polyline points="{}"/>{}</g>)", curve.classes,
                       plan::escape(curve.name), line, dots);
  }

  std::string draw(const Band& band) const {
    const double from = x_of(std::log2(band.sizes.least));
    const double to = x_of(std::log2(band.sizes.most));
    const double length = std::max(to - from, 4.0);
    return fmt::format(
        R"(<rect class="band {}" x="{:.1f}" y="{}" width="{:.1f}" height="16"><title>{}</title></rect>)",
        band.classes, (from + to - length) / 2, bottom + 31, length, plan::escape(band.name));
  }

  std::string_view title() const { return latency_ ? "Latency (µs)" : "Algorithm bandwidth (GB/s)"; }

 private:
  double value_of(const Point& point) const {
    return latency_ ? std::log10(point.time_us) : static_cast<double>(point.bytes) / point.time_us / 1e3;
  }
  double x_of(double power) const { return left + across_.share(power) * (right - left); }
  double y_of(double value) const { return bottom - up_.share(value) * (bottom - top); }

  std::string size_tick(std::size_t bytes) const {
    return fmt::format(
        R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
        x_of(std::log2(bytes)), top, bottom, bottom + 18, format_bytes(bytes));
  }

  bool latency_;
  /// In powers of two; and in GB/s, or powers of ten.
  Extent across_;
  Extent up_;
  double step_ = 1;
};

}  // namespace

std::string draw_chart(Quantity quantity, std::span<const Curve> curves, std::span<const Band> bands) {
  const Chart chart(quantity, curves);
  std::string text = fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{} against size">{})",
                                 width, height, chart.title(), chart.axes());
  for (const Curve& curve : curves) text += chart.draw(curve) + '\n';
  for (const Band& band : bands) text += chart.draw(band) + '\n';
  return text + "</svg>\n";
}

}  // namespace peerloom::tune
