#include "plan/show/svg.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "peerloom/error.hpp"
#include "plan/file/format.hpp"
#include "plan/show/text.hpp"
#include "plan/show/timeline.hpp"

namespace peerloom::plan {
namespace {

using Cell = Timeline::Cell;

constexpr int margin = 16;
constexpr int top = 78;
constexpr int left = 170;
constexpr int column_width = 100;
constexpr int box_width = 66;
constexpr int box_height = 22;
constexpr int line_height = 17;
constexpr int least_width = 760;

// Colours are attributes and not a style sheet, which some viewers ignore. Only findings are red.
constexpr std::string_view red = "#d1242f";
constexpr auto step_fills = std::to_array<std::string_view>({"#cfe3fb", "#cdeccf", "#ffffff", "#e4e7eb"});

struct Pen {
  std::string_view name;
  std::string_view colour;
  std::string_view attributes;
};

constexpr std::array pens{Pen{"transfer", "#1f6feb", R"(stroke-width="1.4")"},
                          Pen{"packets", "#8250df", R"(stroke-width="1.4")"},
                          Pen{"flag", "#8c959f", R"(stroke-dasharray="3 3")"}};

std::vector<std::string_view> wrap(std::string_view text, std::size_t width) {
  std::vector<std::string_view> lines;
  while (text.size() > width) {
    const std::size_t blank = text.rfind(' ', width);
    if (blank == std::string_view::npos) break;
    lines.push_back(text.substr(0, blank));
    text.remove_prefix(blank + 1);
  }
  lines.push_back(text);
  return lines;
}

class Drawing {
 public:
  Drawing(const Plan& plan, const Report& report)
      : plan_(plan),
        report_(report),
        timeline_(lay_out(plan)),
        lane_height_(timeline_.lanes.size() <= 4    ? 84
                     : timeline_.lanes.size() <= 16 ? 56
                                                    : 36),
        width_(std::max(least_width, left + timeline_.columns * column_width + 2 * margin)) {}

  std::string draw() {
    draw_heading();
    draw_lanes();
    draw_arrows();
    draw_steps();
    const int height = draw_findings() + margin;
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="DejaVu Sans, Verdana, sans-serif" font-size="12" fill="#1f2328">)"
        "\n<rect width=\"{0}\" height=\"{1}\" fill=\"#ffffff\"/>\n{2}</svg>\n",
        width_, height, body_);
  }

 private:
  template <class... Arguments>
  void add(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    body_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  void text(int x, int y, std::string_view content, std::string_view attributes = {}) {
    add(R"(<text x="{}" y="{}" {}>{}</text>)", x, y, attributes, escape(content));
  }

  static int x_of(const Cell& cell) { return left + cell.column * column_width + column_width / 2; }
  int y_of(const Cell& cell) const { return top + cell.lane * lane_height_ + lane_height_ / 2; }

  void arrow(const Pen& pen, const std::string& path) {
    add(R"svg(<path class="{0}" d="{1}" fill="none" stroke="{2}" {3} marker-end="url(#{0})"/>)svg", pen.name,
        path, pen.colour, pen.attributes);
  }

  void draw_heading() {
    text(margin, 28, title_of(plan_), R"(font-size="16" font-weight="bold")");
    int x = margin;
    for (const Pen& pen : pens) {
      add(R"(<marker id="{}" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" )"
          R"(markerUnits="userSpaceOnUse" orient="auto"><path d="M0 1L8 4L0 7z" fill="{}"/></marker>)",
          pen.name, pen.colour);
      add(R"svg(<path d="M{} 51h32" stroke="{}" {} marker-end="url(#{})"/>)svg", x, pen.colour,
          pen.attributes, pen.name);
      text(x + 38, 55, pen.name);
      x += 112;
    }
    text(x, 55, "one round; time runs to the right", R"(fill="#59636e")");
  }

  void draw_lanes() {
    for (int lane = 0; lane < std::ssize(timeline_.lanes); ++lane) {
      const auto [rank, worker] = timeline_.lanes[lane];
      const int y = y_of({lane});
      add(R"(<rect class="lane" x="0" y="{}" width="{}" height="{}" fill="{}"/>)", y - lane_height_ / 2,
          width_, lane_height_, rank % 2 == 0 ? "#f3f5f7" : "#ffffff");
      add(R"(<path d="M{} {}H{}" stroke="#d8dee4"/>)", left - margin, y, width_ - margin);
      if (lane == 0 || timeline_.lanes[lane - 1].first != rank) {
        text(margin, y + 4, fmt::format("rank {}", rank), R"(font-weight="bold")");
      }
      text(88, y + 4, fmt::format("worker {}", worker), R"(fill="#59636e")");
    }
  }

  /// `side` is 1 for the tail and -1 for the head. A long arrow joins the edges that face each other, and so
  /// runs between the lanes and not behind their steps. An end with no step lies in the gap between columns.
  std::string end_of(const Cell& cell, const Cell& other, int side) const {
    const int towards = cell.lane == other.lane ? 0 : cell.lane < other.lane ? 1 : -1;
    if (!cell.has_step) return fmt::format("{} {}", x_of(other) - side * column_width / 2, y_of(cell));
    if (towards == 0 || other.column - cell.column == side) {
      return fmt::format("{} {}", x_of(cell) + side * box_width / 2, y_of(cell) + towards * 4);
    }
    return fmt::format("{} {}", x_of(cell) + side * box_width / 4, y_of(cell) + towards * box_height / 2);
  }

  void draw_arrows() {
    for (const auto& [kind, from, to] : timeline_.arrows) {
      arrow(pens.at(static_cast<std::size_t>(kind)),
            fmt::format("M{}L{}", end_of(from, to, 1), end_of(to, from, -1)));
    }
  }

  void draw_steps() {
    std::set<std::pair<int, int>> faulty;
    for (const Finding& finding : report_.findings) {
      for (const Location& place : finding.places) faulty.emplace(place.rank, place.step);
    }
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      for (int index = 0; index < std::ssize(plan_.steps[rank]); ++index) {
        const Step& step = plan_.steps[rank][index];
        const Cell& cell = timeline_.cells[rank][index];
        const bool at_fault = faulty.contains({rank, index});
        add("<g><title>{}</title>", escape(describe(step, rank)));
        add(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="4" fill="{}" stroke="{}"/>)",
            x_of(cell) - box_width / 2, y_of(cell) - box_height / 2, box_width, box_height,
            at_fault ? red : step_fills.at(static_cast<std::size_t>(step.kind)), at_fault ? red : "#6e7781");
        text(x_of(cell), y_of(cell) + 4, fmt::format("{} {}", index, step_name(step.kind)),
             at_fault ? R"(text-anchor="middle" font-size="11" fill="#ffffff")"
                      : R"(text-anchor="middle" font-size="11")");
        add("</g>");
      }
    }
  }

  /// Returns where the picture ends.
  int draw_findings() {
    constexpr int character_width = 7;
    int y = top + static_cast<int>(timeline_.lanes.size()) * lane_height_;
    for (const Finding& finding : report_.findings) {
      y += line_height / 2;
      const std::string message = fmt::format("{}: {}", name_of(finding.kind), finding.message);
      for (const std::string_view line : wrap(message, (width_ - 2 * margin) / character_width)) {
        y += line_height;
        text(margin, y, line, fmt::format(R"(fill="{}")", red));
      }
    }
    return y;
  }

  const Plan& plan_;
  const Report& report_;
  Timeline timeline_;
  int lane_height_;
  int width_;
  std::string body_;
};

}  // namespace

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return escaped;
}

std::string draw_svg(const Plan& plan, const Report& report) {
  std::size_t size = 0;
  for (const auto& steps : plan.steps) {
    for (const Step& step : steps)
      size += 1 + step.sources.size() + step.destinations.size() + step.flags.size();
  }
  if (size > most_drawn) {
    throw InvalidArgument(
        fmt::format("the plan has {} steps, chunks and flags to draw, but the limit is {}; use fewer ranks",
                    size, most_drawn));
  }
  return Drawing(plan, report).draw();
}

}  // namespace peerloom::plan
