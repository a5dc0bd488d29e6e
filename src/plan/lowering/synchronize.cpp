#include "plan/lowering/synchronize.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <span>

namespace peerloom::plan {
namespace {

// A deeper plan has smaller pieces in the same staging area, so past these depths credits are cheaper.
// They are what an exchange among all ranks needs to do without.
constexpr int deepest_without_credits = 2;
constexpr int deepest_pipeline_without_credits = 4;

// Each round that is looked at keeps its clocks. Past this, credits are added unasked.
constexpr int deepest_examined = 8;

void learn(std::span<int> clock, std::span<const int> news) {
  for (std::size_t lane = 0; lane < clock.size(); ++lane) clock[lane] = std::max(clock[lane], news[lane]);
}

/// Fills in the clocks of round 0. The links come out in order of `receiver_level`.
std::vector<Link> link_crossings(const Schedule& schedule, Clocks& clocks) {
  std::vector<std::vector<Dependency>> by_level(schedule.levels);
  for (const Dependency& crossing : schedule.crossings) by_level[crossing.after.level].push_back(crossing);

  std::vector<Link> links;
  for (int level = 0; level < schedule.levels; ++level) {
    for (int lane = 0; lane < schedule.lanes; ++lane) {
      if (level > 0) learn(clocks.at(lane, level), clocks.at(lane, level - 1));
      clocks.at(lane, level)[lane] = progress_at({lane, level});
    }
    // Only a signal of a later level can imply another, so those go first.
    std::ranges::sort(by_level[level], std::greater{}, [](const Dependency& d) { return d.before.level; });
    for (const Dependency& crossing : by_level[level]) {
      if (clocks.orders(crossing)) continue;
      const auto& [before, after] = crossing;
      links.push_back({before.lane, before.level, after.lane, level});
      learn(clocks.at(after.lane, level), clocks.at(before.lane, before.level));
    }
  }
  return links;
}

/// The clocks of the round after `rounds`. They follow no chain through a round before the first or after
/// this one, since a call may not have it.
Clocks next_round(const Schedule& schedule, bool pipelined, std::span<const Link> links,
                  std::vector<Clocks>& rounds) {
  Clocks clocks(schedule);
  const int last_level = schedule.levels - 1;
  auto link = links.begin();
  for (int level = 0; level <= last_level; ++level) {
    for (int lane = 0; lane < schedule.lanes; ++lane) {
      const std::span<int> clock = clocks.at(lane, level);
      if (level > 0) learn(clock, clocks.at(lane, level - 1));
      int finished = last_level;
      for (int age = 1; age <= std::ssize(rounds); ++age) {
        // The last level that this lane has run of the round `age` before this one.
        if (pipelined) finished = std::min(level + age - 1, last_level);
        learn(clock, rounds[rounds.size() - age].at(lane, finished));
      }
      clock[lane] = std::max(clock[lane], progress_at({.lane = lane, .level = finished, .local = true}));
    }
    for (; link != links.end() && link->receiver_level == level; ++link) {
      learn(clocks.at(link->receiver, level), clocks.at(link->sender, link->sender_level));
    }
  }
  return clocks;
}

void add_credits(std::span<const Dependency> reuses, bool pipelined, Synchronization& result) {
  if (pipelined) {
    // The last read must come in an earlier iteration than the next write.
    for (const auto& [read, write] : reuses)
      result.depth = std::max(result.depth, read.level - write.level + 1);
  }
  std::vector<Link> credits;
  for (const auto& [read, write] : reuses) {
    if (read.lane != write.lane)
      credits.push_back({read.lane, read.level, write.lane, write.level, result.depth});
  }
  std::ranges::sort(credits);
  std::ranges::unique_copy(credits, std::back_inserter(result.links));
}

}  // namespace

Clocks clocks_of_one_round(const Schedule& schedule) {
  Clocks clocks(schedule);
  link_crossings(schedule, clocks);
  return clocks;
}

Synchronization synchronize(const Schedule& schedule, bool pipelined, int least_depth) {
  if (schedule.crossings.empty() && schedule.reuses.empty()) return {{}, std::max(least_depth, 1)};
  std::vector<Clocks> rounds;
  rounds.emplace_back(schedule);
  Synchronization result{.links = link_crossings(schedule, rounds.front())};

  int deepest = pipelined ? deepest_pipeline_without_credits : deepest_without_credits;
  if (least_depth != 0) deepest = std::min(least_depth, deepest_examined);
  std::vector<Dependency> unordered = schedule.reuses;
  for (int depth = 1; depth <= deepest && !unordered.empty(); ++depth) {
    result.depth = depth;
    rounds.push_back(next_round(schedule, pipelined, result.links, rounds));
    std::erase_if(unordered, [&](const Dependency& reuse) { return rounds.back().orders(reuse); });
  }
  result.depth = std::max(result.depth, least_depth);
  add_credits(unordered, pipelined, result);
  return result;
}

}  // namespace peerloom::plan
