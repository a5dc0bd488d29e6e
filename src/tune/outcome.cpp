#include "tune/outcome.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace peerloom::tune {
namespace {

constexpr std::string_view columns = "{:>6} {:>12} {:>12} {:>12} {:>7} {:>7} {:>6}  {}\n";

std::size_t between(std::size_t smaller, std::size_t larger) {
  return static_cast<std::size_t>(std::sqrt(static_cast<double>(smaller) * static_cast<double>(larger)));
}

}  // namespace

Sizes cell_of(std::span<const std::size_t> sizes, std::size_t position) {
  const std::size_t own = sizes[position];
  return {position == 0 ? own : std::min(between(sizes[position - 1], own) + 1, own),
          position + 1 == sizes.size() ? own : between(own, sizes[position + 1])};
}

bool has_fallen_behind(const ops::Recipe& recipe, std::span<const Contest> earlier) {
  constexpr double far = 3;
  double before = 0;
  for (const Contest& contest : earlier) {
    const auto own = std::ranges::find(contest.timings, recipe, &Timing::recipe);
    const double ratio = own == contest.timings.end() ? 0 : own->time_us / contest.winner.time_us;
    if (before > far && ratio > before) return true;
    before = ratio;
  }
  return false;
}

std::string format_contest_heading(const Conditions& conditions) {
  std::string titles = fmt::format(columns, "done", "size (B)", "default (us)", "tuned (us)", "ratio",
                                   "margin", "tried", "choice");
  titles[0] = '#';
  return fmt::format("# {}\n# {}\n{}", describe_workload(conditions.workload), describe_ranks(conditions),
                     titles);
}

std::string format_contest(const Contest& contest, double done) {
  const auto figure = [](double value) { return fmt::format("{:.2f}", value); };
  const auto share = [](double value) { return fmt::format("{:.0f}%", 100 * value); };
  const std::string incumbent = contest.incumbent.recipe.label();
  return fmt::format(columns, share(done), contest.bytes, figure(contest.incumbent.time_us),
                     figure(contest.winner.time_us),
                     figure(contest.incumbent.time_us / contest.winner.time_us), share(contest.margin),
                     contest.timings.size(),
                     contest.replaced ? incumbent + " -> " + contest.winner.recipe.label() : incumbent);
}

}  // namespace peerloom::tune
