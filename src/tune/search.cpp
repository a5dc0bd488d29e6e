#include "tune/search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "algorithms/catalog.hpp"
#include "peerloom/error.hpp"

namespace peerloom::tune {
namespace {

using ops::Recipe;

constexpr std::size_t most_leaders = 2;
constexpr int full_rounds = 9;
constexpr int hurried_rounds = 5;
constexpr int rounds_at_an_edge = 3;

int blocks_of(ops::Engine& engine) {
  return backend::is_gpu(engine.device()) ? engine.member().settings().max_blocks.value_or(1) : 0;
}

}  // namespace

Search::Search(ops::Engine& engine, const Workload& workload, std::span<const plan::LoadedPlan> plans,
               Pace& pace, DefaultAt default_at, MakeProbe make_probe, Drop drop)
    : engine_(engine),
      plans_(engine.collectives().tuned_plans()),
      workload_(workload),
      pace_(pace),
      default_at_(std::move(default_at)),
      make_probe_(std::move(make_probe)),
      report_(std::move(drop)),
      space_(engine, workload, blocks_of(engine), plans, report_),
      sample_([this](std::size_t position, double microseconds) {
        pace_.poll();
        Contestant& contestant = field_[position];
        return contestant.times_us.emplace_back(contestant.probe->sample(microseconds));
      }) {}

void Search::drop(const Recipe& recipe, std::string_view reason) {
  dropped_.push_back(recipe);
  report_(recipe, reason);
}

bool Search::was_dropped(const Recipe& recipe) const {
  return std::ranges::count(dropped_, recipe) + std::ranges::count(dropped_, recipe.without_geometry()) != 0;
}

void Search::enter_checked(const Recipe& recipe, Numbered plan) {
  std::unique_ptr<Probe> probe = make_probe_(bytes_, plan);
  pace_.excuse([&] { probe->warm(); });
  if (const Faults faults = probe->check(); faults.total() != 0)
    throw Error(describe_faults({.bytes = bytes_, .faults = faults, .algorithm = recipe.algorithm}));
  field_.push_back({recipe, std::move(probe)});
}

void Search::open_field(std::size_t bytes) {
  field_.clear();
  bytes_ = bytes;
  default_ = default_at_(bytes);
  const Recipe recipe{workload_.collective, std::string(algorithms::catalog()[default_.algorithm].name)};
  enter_checked(recipe, {default_.algorithm, plans_.prove(recipe).rank_order});
}

std::optional<std::size_t> Search::enter(const Recipe& recipe) {
  if (const auto known = std::ranges::find(field_, recipe, &Contestant::recipe); known != field_.end())
    return static_cast<std::size_t>(known - field_.begin());
  if (was_dropped(recipe)) return std::nullopt;
  try {
    enter_checked(recipe, {plans_.add(recipe), plans_.prove(recipe).rank_order});
    return field_.size() - 1;
  } catch (const GroupFailure&) {
    throw;
  } catch (const Error& error) {
    engine_.member().check();
    drop(recipe, error.what());
    return std::nullopt;
  }
}

std::vector<std::size_t> Search::find_leaders(std::span<const Contest> earlier) {
  for (const Recipe& recipe : space_.algorithms(default_.symmetric, default_.algorithm)) {
    if (!has_fallen_behind(recipe, earlier)) enter(recipe);
  }
  // Neighbouring sizes often want the same geometry, which so is found even when there is no time to search.
  if (!earlier.empty() && earlier.back().replaced) {
    const Recipe& last = earlier.back().winner.recipe;
    if (space_.may_replace(last, default_.symmetric, default_.algorithm)) enter(last);
  }
  std::vector<std::size_t> all(field_.size());
  std::iota(all.begin(), all.end(), 0);
  return halve(std::move(all), most_leaders, pace_.slice_us(), sample_);
}

/// One dimension at a time, since all combinations would be thousands.
std::size_t Search::refine(std::size_t leader) {
  const std::size_t block_bytes =
      bytes_ / workload_.bytes_per_count(engine_.size()) * size_of(workload_.type);
  for (const Dimension dimension : values_of<Dimension>()) {
    if (pace_.share_is_spent()) break;
    std::vector<std::size_t> rivals{leader};
    for (const Recipe& recipe : space_.neighbours(field_[leader].recipe, dimension, block_bytes)) {
      if (pace_.share_is_spent()) break;
      const std::optional<std::size_t> position = enter(recipe);
      if (position && space_.may_replace(recipe, default_.symmetric, default_.algorithm))
        rivals.push_back(*position);
    }
    if (rivals.size() > 1) leader = halve(std::move(rivals), 1, pace_.slice_us() / 2, sample_).front();
  }
  return leader;
}

Contest Search::hold_final(std::span<const std::size_t> leaders) {
  std::vector<std::size_t> finalists{0};
  for (const std::size_t leader : leaders) {
    if (std::ranges::count(finalists, leader) == 0) finalists.push_back(leader);
  }
  // The samples that chose the finalists flatter them, so only new ones count.
  for (const std::size_t finalist : finalists) field_[finalist].times_us.clear();
  const bool hurried = pace_.share_is_spent() && field_[0].probe->sample(0) > 2 * pace_.slice_us();
  const Verdict verdict = decide(finalists, hurried ? hurried_rounds : full_rounds, pace_.slice_us(), sample_,
                                 [&] { return !pace_.share_is_spent(); });

  const std::size_t winner = verdict.replaces() ? verdict.challenger : 0;
  Contest contest{.bytes = bytes_,
                  .symmetric = default_.symmetric,
                  .incumbent = {field_[0].recipe, verdict.times_us[0]},
                  .winner = {field_[finalists[winner]].recipe, verdict.times_us[winner]},
                  .replaced = verdict.replaces(),
                  .margin = verdict.margin};
  for (const Contestant& contestant : field_) {
    if (!contestant.times_us.empty())
      contest.timings.push_back({contestant.recipe, median(contestant.times_us)});
  }
  return contest;
}

std::size_t Search::reach(const Recipe& winner, std::size_t bytes, std::size_t edge) {
  const auto halfway =
      static_cast<std::size_t>(std::sqrt(static_cast<double>(bytes) * static_cast<double>(edge)));
  for (const std::size_t size : {edge, halfway}) {
    if (edge == bytes || was_dropped(winner)) break;
    open_field(size);
    const std::optional<std::size_t> position = enter(winner);
    if (!position) break;
    if (*position == 0) return size;
    constexpr double as_good = -0.02;
    if (decide(std::array{std::size_t{0}, *position}, rounds_at_an_edge, pace_.slice_us(), sample_).gain >
        as_good)
      return size;
  }
  return bytes;
}

Contest Search::run(std::size_t bytes, Sizes cell, std::span<const Contest> earlier) {
  pace_.start(bytes);
  open_field(bytes);
  std::vector<std::size_t> leaders = find_leaders(earlier);
  for (std::size_t& leader : leaders) leader = refine(leader);
  Contest contest = hold_final(leaders);
  contest.cell = contest.won = cell;
  if (contest.replaced) {
    const Recipe winner = contest.winner.recipe;
    contest.won = {reach(winner, bytes, cell.least), reach(winner, bytes, cell.most)};
    if (was_dropped(winner)) {
      std::erase_if(contest.timings, [&](const Timing& timing) { return timing.recipe == winner; });
      contest.winner = contest.incumbent;
      contest.replaced = false;
      contest.won = cell;
    }
  }
  field_.clear();
  return contest;
}

}  // namespace peerloom::tune
