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

/// How far a rank is through a round once it has run the operations of `place`.
int progress_at(const Place& place) { return 2 * place.level + (place.local ? 2 : 1); }

/// What the ranks know in one round, after the waits of each level, of every rank's progress in round 0.
class Clocks {
 public:
  explicit Clocks(const Schedule& schedule)
      : ranks_(schedule.ranks), progress_(ranks_ * ranks_ * schedule.levels) {}

  std::span<int> at(int rank, int level) { return {&progress_[(level * ranks_ + rank) * ranks_], ranks_}; }

  bool orders(const Dependency& dependency) {
    const auto& [before, after] = dependency;
    return at(after.rank, after.level)[before.rank] >= progress_at(before);
  }

 private:
  std::size_t ranks_;
  std::vector<int> progress_;
};

void learn(std::span<int> clock, std::span<const int> news) {
  for (std::size_t rank = 0; rank < clock.size(); ++rank) clock[rank] = std::max(clock[rank], news[rank]);
}

/// Fills in the clocks of round 0. The links come out in order of `receiver_level`.
std::vector<Link> link_crossings(const Schedule& schedule, Clocks& clocks) {
  std::vector<std::vector<Dependency>> by_level(schedule.levels);
  for (const Dependency& crossing : schedule.crossings) by_level[crossing.after.level].push_back(crossing);

  std::vector<Link> links;
  for (int level = 0; level < schedule.levels; ++level) {
    for (int rank = 0; rank < schedule.ranks; ++rank) {
      if (level > 0) learn(clocks.at(rank, level), clocks.at(rank, level - 1));
      clocks.at(rank, level)[rank] = progress_at({rank, level});
    }
    // Only a signal of a later level can imply another, so those go first.
    std::ranges::sort(by_level[level], std::greater{}, [](const Dependency& d) { return d.before.level; });
    for (const Dependency& crossing : by_level[level]) {
      if (clocks.orders(crossing)) continue;
      const auto& [before, after] = crossing;
      links.push_back({before.rank, before.level, after.rank, level});
      learn(clocks.at(after.rank, level), clocks.at(before.rank, before.level));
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
    for (int rank = 0; rank < schedule.ranks; ++rank) {
      const std::span<int> clock = clocks.at(rank, level);
      if (level > 0) learn(clock, clocks.at(rank, level - 1));
      int finished = last_level;
      for (int age = 1; age <= std::ssize(rounds); ++age) {
        // The last level that this rank has run of the round `age` before this one.
        if (pipelined) finished = std::min(level + age - 1, last_level);
        learn(clock, rounds[rounds.size() - age].at(rank, finished));
      }
      clock[rank] = std::max(clock[rank], progress_at({.rank = rank, .level = finished, .local = true}));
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
    if (read.rank != write.rank)
      credits.push_back({read.rank, read.level, write.rank, write.level, result.depth});
  }
  std::ranges::sort(credits);
  std::ranges::unique_copy(credits, std::back_inserter(result.links));
}

}  // namespace

Synchronization synchronize(const Schedule& schedule, bool pipelined) {
  std::vector<Clocks> rounds{Clocks(schedule)};
  Synchronization result{.links = link_crossings(schedule, rounds.front())};

  const int deepest = pipelined ? deepest_pipeline_without_credits : deepest_without_credits;
  std::vector<Dependency> unordered = schedule.reuses;
  for (int depth = 1; depth <= deepest && !unordered.empty(); ++depth) {
    result.depth = depth;
    rounds.push_back(next_round(schedule, pipelined, result.links, rounds));
    std::erase_if(unordered, [&](const Dependency& reuse) { return rounds.back().orders(reuse); });
  }
  add_credits(unordered, pipelined, result);
  return result;
}

}  // namespace peerloom::plan
