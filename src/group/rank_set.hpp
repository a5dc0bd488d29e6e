#pragma once

// A set of a group's ranks is a word with a bit for each.

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace peerloom::group {

/// -1 is no rank.
constexpr std::uint64_t set_of(int rank) { return rank < 0 ? 0 : std::uint64_t{1} << rank; }

inline std::uint64_t set_of(std::span<const int> ranks) {
  std::uint64_t set = 0;
  for (const int rank : ranks) set |= set_of(rank);
  return set;
}

inline std::vector<int> ranks_in(std::uint64_t set) {
  std::vector<int> ranks;
  for (; set != 0; set &= set - 1) ranks.push_back(std::countr_zero(set));
  return ranks;
}

}  // namespace peerloom::group
