#pragma once

// A set of a group's ranks is a word with a bit for each.

#include <bit>
#include <cstdint>
#include <vector>

namespace peerloom::group {

constexpr std::uint64_t set_of(int rank) { return std::uint64_t{1} << rank; }

inline std::vector<int> ranks_in(std::uint64_t set) {
  std::vector<int> ranks;
  for (; set != 0; set &= set - 1) ranks.push_back(std::countr_zero(set));
  return ranks;
}

}  // namespace peerloom::group
