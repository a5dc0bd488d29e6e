#include "tune/race.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace peerloom::tune {
namespace {

/// One run does not show what differs between runs, such as where pages lie.
constexpr double least_margin = 0.05;

/// Of their median. The median absolute deviation, times 1.48, stands for the standard deviation without
/// being moved by a rank that was descheduled; and a median's error is 1.25 times a mean's.
double standard_error(std::vector<double> values) {
  const double middle = median(values);
  for (double& value : values) value = std::abs(value - middle);
  return 1.48 * 1.25 * median(values) / std::sqrt(static_cast<double>(values.size()));
}

/// `times` are by finalist and round.
Verdict judge(const std::vector<std::vector<double>>& times) {
  Verdict verdict{.margin = least_margin};
  for (const std::vector<double>& own : times) verdict.times_us.push_back(median(own));
  if (times.size() == 1) return verdict;

  const auto fastest = std::min_element(verdict.times_us.begin() + 1, verdict.times_us.end());
  verdict.challenger = static_cast<std::size_t>(fastest - verdict.times_us.begin());
  std::vector<double> ratios;
  for (std::size_t round = 0; round < times[0].size(); ++round)
    ratios.push_back(std::log(times[0][round] / times[verdict.challenger][round]));
  verdict.gain = std::min(std::exp(median(ratios)), verdict.times_us[0] / *fastest) - 1;
  verdict.margin = std::max(least_margin, std::expm1(3 * standard_error(ratios)));
  return verdict;
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::vector<std::size_t> halve(std::vector<std::size_t> field, std::size_t keep, double slice_us,
                               const Sampler& sample) {
  // A disturbance only ever adds time, so each is judged by its best sample.
  std::map<std::size_t, double> best;
  do {
    for (const std::size_t contestant : field) {
      const double time = sample(contestant, slice_us);
      double& least = best.try_emplace(contestant, time).first->second;
      least = std::min(least, time);
    }
    std::ranges::stable_sort(field, {}, [&](std::size_t contestant) { return best[contestant]; });
    field.resize(std::min(field.size(), std::max(keep, (field.size() + 1) / 2)));
    slice_us *= 2;
  } while (field.size() > keep);
  return field;
}

Verdict decide(std::span<const std::size_t> finalists, int rounds, double slice_us, const Sampler& sample,
               const std::function<bool()>& has_time) {
  constexpr int most_sets = 6;
  std::vector<std::vector<double>> times(finalists.size());
  for (int set = 1;; ++set) {
    for (std::size_t round = 0; round < static_cast<std::size_t>(rounds); ++round) {
      for (std::size_t turn = 0; turn < finalists.size(); ++turn) {
        const std::size_t position = (round + turn) % finalists.size();
        times[position].push_back(sample(finalists[position], slice_us));
      }
    }
    Verdict verdict = judge(times);
    const bool in_doubt = verdict.gain > 0 && !verdict.replaces() && verdict.margin > least_margin;
    if (!in_doubt || set == most_sets || !has_time || !has_time()) return verdict;
  }
}

}  // namespace peerloom::tune
