#include "tune/page.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "plan/show/svg.hpp"
#include "tune/chart.hpp"

namespace peerloom::tune {
namespace {

using ops::Recipe;
using plan::escape;

constexpr std::size_t colours = 12;
constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 1140px; margin: 24px auto; padding: 0 16px }
h2 { margin: 36px 0 0; font-size: 19px } p { margin: 4px 0 12px; color: #555 } p, li, td { overflow-wrap: anywhere }
.charts { display: flex; flex-wrap: wrap; gap: 12px } svg { flex: 1 1 420px; min-width: 0 }
text { font-size: 12px; fill: #555 } .title { font-size: 14px; font-weight: 600; fill: #1c1c1c } .grid { stroke: #e4e4e4 }
.curve polyline { fill: none; stroke: currentColor; stroke-width: 1.6 } .curve circle { fill: currentColor }
.varied { opacity: .35 } .varied polyline { stroke-width: .8 } .curve:hover { opacity: 1 } .curve:hover polyline { stroke-width: 3.5 }
.incumbent { color: #000 } .incumbent polyline { stroke-dasharray: 5 4 } .winner { color: #ffe27a } .winner polyline { stroke-width: 9; stroke-linejoin: round }
.band { fill: currentColor; stroke: #fff }
.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; list-style: none; padding: 0; font-size: 13px }
i { display: inline-block; width: 20px; margin-right: 6px; vertical-align: middle; border-top: 4px solid }
i.incumbent { border-top: 2px dashed } i.winner { border-top-width: 9px } i.varied { border-top-width: 1px; opacity: .6 }
table { border-collapse: collapse; margin: 10px 0; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 3px 12px; border-bottom: 1px solid #e4e4e4; text-align: right; white-space: nowrap }
.name { text-align: left; white-space: normal; min-width: 220px } summary { cursor: pointer } details, .wide { overflow-x: auto }
.c0 { color: #0072b2 } .c1 { color: #d55e00 } .c2 { color: #009e73 } .c3 { color: #cc79a7 } .c4 { color: #6a3d9a } .c5 { color: #56b4e9 }
.c6 { color: #8c564b } .c7 { color: #e31a1c } .c8 { color: #7f7f7f } .c9 { color: #99991e } .c10 { color: #e69f00 } .c11 { color: #17475e }
</style>
)";

/// The part of the page for one series.
class Section {
 public:
  /// `palette` gives an algorithm one colour in all sections of its collective.
  Section(const PageWords& words, const Series& series, std::vector<Recipe>& palette)
      : words_(words), series_(series), palette_(palette) {
    for (const Contest& contest : series.contests) {
      for (const Timing& timing : contest.timings) {
        if (std::ranges::count(candidates_, timing.recipe) == 0) candidates_.push_back(timing.recipe);
        if (std::ranges::count(families_, family_of(timing.recipe)) == 0)
          families_.push_back(family_of(timing.recipe));
      }
    }
    for (const Recipe& family : families_) {
      if (std::ranges::count(palette, family) == 0) palette.push_back(family);
    }
    std::ranges::stable_sort(candidates_, {}, [&](const Recipe& recipe) { return family_number(recipe); });
  }

  std::string html() const {
    const Conditions& conditions = series_.conditions;
    const std::string heading =
        fmt::format("<h2>{}</h2>\n<p>{}. Time: {}.</p>\n", escape(describe_workload(conditions.workload)),
                    escape(describe_ranks(conditions)), describe_method(conditions.backend));
    if (series_.contests.empty()) return heading + "<p>There is no size to plot.</p>\n";
    const std::vector<Curve> all = curves();
    const std::vector<Band> ranges = bands();
    return fmt::format("{}<div class=\"charts\">{}{}</div>\n{}<div class=\"wide\">{}{}</div>{}", heading,
                       draw_chart(Quantity::latency, all, ranges),
                       draw_chart(Quantity::bandwidth, all, ranges), legend(), range_table(ranges),
                       size_table(), candidate_table());
  }

 private:
  static Recipe family_of(const Recipe& recipe) { return {recipe.collective, recipe.algorithm, recipe.plan}; }
  std::size_t family_number(const Recipe& recipe) const {
    return static_cast<std::size_t>(std::ranges::find(palette_, family_of(recipe)) - palette_.begin());
  }
  std::string colour_of(const Recipe& recipe) const {
    return fmt::format("c{}", family_number(recipe) % colours);
  }

  static const Timing* find(const Contest& contest, const Recipe& recipe) {
    const auto found = std::ranges::find(contest.timings, recipe, &Timing::recipe);
    return found == contest.timings.end() ? nullptr : &*found;
  }

  std::vector<Curve> curves() const {
    std::vector<Curve> all{{std::string(words_.winner), "winner"}};
    for (const Recipe& recipe : candidates_)
      all.push_back({recipe.label(), colour_of(recipe) + (recipe.changes().empty() ? "" : " varied")});
    all.push_back({std::string(words_.incumbent), "incumbent"});
    for (const Contest& contest : series_.contests) {
      all.front().points.push_back({contest.bytes, contest.winner.time_us});
      all.back().points.push_back({contest.bytes, contest.incumbent.time_us});
      for (std::size_t i = 0; i < candidates_.size(); ++i) {
        if (const Timing* timing = find(contest, candidates_[i]))
          all[i + 1].points.push_back({contest.bytes, timing->time_us});
      }
    }
    return all;
  }

  std::vector<Band> bands() const {
    std::vector<Band> all;
    const auto add = [&](std::string name, std::string colour, Sizes sizes) {
      if (sizes.least > sizes.most) return;
      if (!all.empty() && all.back().name == name && all.back().classes == colour) {
        all.back().sizes.most = sizes.most;
      } else {
        all.push_back({std::move(name), std::move(colour), sizes});
      }
    };
    // Between the sizes that were timed, the default need not be the algorithm that it is at either.
    const std::string incumbent(words_.incumbent);
    for (const Contest& contest : series_.contests) {
      add(incumbent, "incumbent", {contest.cell.least, contest.won.least - 1});
      add(contest.winner.recipe.label(), colour_of(contest.winner.recipe), contest.won);
      add(incumbent, "incumbent", {contest.won.most + 1, contest.cell.most});
    }
    return all;
  }

  std::string legend() const {
    const auto item = [](std::string_view classes, std::string_view name) {
      return fmt::format(R"(<li><i class="{}"></i>{}</li>)", classes, escape(name));
    };
    std::string text = item("winner", words_.winner) + item("incumbent", words_.incumbent);
    for (const Recipe& family : families_) text += item(colour_of(family), family.label());
    if (candidates_.size() > families_.size())
      text += item("varied", "faint: another geometry or protocol; point at one for its name");
    return "<ul class=\"legend\">" + text + "</ul>\n";
  }

  static std::string range_table(std::span<const Band> ranges) {
    std::string text =
        R"(<p>Each size that was timed stands for those nearest to it.</p><table><tr><th>From (B)<th>To (B)<th class="name">Winner)";
    for (const Band& band : ranges) {
      text += fmt::format("\n<tr><td>{}<td>{}<td class=\"name\"><i class=\"{}\"></i>{}", band.sizes.least,
                          band.sizes.most, band.classes, escape(band.name));
    }
    return text + "</table>\n";
  }

  std::string size_table() const {
    std::string text = fmt::format(
        R"(<table><tr><th>Size<th>{0} (µs)<th>{1} (µs)<th>Ratio<th class="name">{0}<th class="name">{1})",
        words_.incumbent, words_.winner);
    for (const Contest& contest : series_.contests) {
      text +=
          fmt::format("\n<tr><td>{}<td>{:.2f}<td>{:.2f}<td>{:.2f}<td class=\"name\">{}<td class=\"name\">{}",
                      format_bytes(contest.bytes), contest.incumbent.time_us, contest.winner.time_us,
                      contest.incumbent.time_us / contest.winner.time_us,
                      escape(contest.incumbent.recipe.label()), escape(contest.winner.recipe.label()));
    }
    return text + "</table>\n";
  }

  std::string candidate_table() const {
    std::string text =
        R"(<details><summary>Every candidate's time, in µs</summary><table><tr><th class="name">Candidate)";
    for (const Contest& contest : series_.contests) text += "<th>" + format_bytes(contest.bytes);
    for (const Recipe& recipe : candidates_) {
      text += "\n<tr><td class=\"name\">" + escape(recipe.label());
      for (const Contest& contest : series_.contests) {
        const Timing* timing = find(contest, recipe);
        text += timing != nullptr ? fmt::format("<td>{:.2f}", timing->time_us) : "<td>";
      }
    }
    return text + "</table></details>\n";
  }

  const PageWords& words_;
  const Series& series_;
  const std::vector<Recipe>& palette_;
  std::vector<Recipe> candidates_;
  /// The algorithms as they were written.
  std::vector<Recipe> families_;
};

}  // namespace

std::string format_page(const PageWords& words, std::span<const Series> series,
                        std::span<const std::string> notes) {
  std::string text = fmt::format("{0}<title>{1}</title></head><body>\n<h1>{1}</h1>\n", head, words.title);
  for (const std::string& note : notes) text += "<p>" + escape(note) + "</p>\n";
  std::map<Collective, std::vector<Recipe>> palettes;
  for (const Series& one : series)
    text += Section(words, one, palettes[one.conditions.workload.collective]).html();
  return text + "</body></html>\n";
}

}  // namespace peerloom::tune
