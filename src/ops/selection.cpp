#include "ops/selection.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "algorithms/catalog.hpp"
#include "base/names.hpp"

namespace peerloom::ops {
namespace {

constexpr std::size_t kib = 1024;
constexpr std::size_t any = std::numeric_limits<std::size_t>::max();

/// The first rule that covers the bytes of one block applies.
struct Rule {
  std::size_t up_to;
  std::string_view plain;
  std::string_view symmetric = plain;
};

/// The cheapest algorithm at four sizes to the octave.
std::vector<Rule> rules_by_cost(Collective collective, const Setting& setting) {
  const std::vector<Demands> candidates = default_candidates(collective, setting);
  const auto cheapest = [&](std::size_t bytes, bool symmetric) {
    const auto cost = [&](const Demands& demands) {
      return demands.direct && !symmetric ? HUGE_VAL : estimate(demands, setting, bytes);
    };
    return std::ranges::min_element(candidates, {}, cost)->algorithm;
  };
  std::vector<Rule> rules;
  for (std::size_t bytes = 64; bytes <= kib * kib * kib; bytes += std::bit_floor(bytes) / 4) {
    // Ranks may pass small buffers of different kinds.
    const Rule rule{bytes, cheapest(bytes, false), cheapest(bytes, bytes > 512)};
    if (!rules.empty() && rules.back().plain == rule.plain && rules.back().symmetric == rule.symmetric)
      rules.pop_back();
    rules.push_back(rule);
  }
  rules.back().up_to = any;
  return rules;
}

std::vector<Rule> rules_for(Collective collective, const Setting& setting) {
  // With no peer, every plan is one pass from input to output.
  if (setting.ranks == 1) return {{any, collective == Collective::all_reduce ? "two_shot_staged" : "staged"}};
  if (!setting.across_hosts) return rules_by_cost(collective, setting);
  // Packets save fences within a host, which count for little beside the network.
  return {{setting.on_gpu ? 8 * kib : 2 * kib, algorithms::default_across_hosts(collective, true)},
          {any, algorithms::default_across_hosts(collective, false)}};
}

}  // namespace

std::uint16_t algorithm_number(Collective collective, std::string_view name) {
  return static_cast<std::uint16_t>(&algorithms::find(collective, name) - algorithms::catalog().data());
}

Selection::Selection(const Setting& setting) {
  for (const Collective collective : values_of<Collective>()) {
    std::vector<Range>& ranges = ranges_.emplace_back();
    for (const Rule& rule : rules_for(collective, setting)) {
      ranges.push_back(
          {rule.up_to,
           {algorithm_number(collective, rule.plain), algorithm_number(collective, rule.symmetric)}});
    }
  }
}

}  // namespace peerloom::ops
