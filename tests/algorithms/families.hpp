#pragma once

#include <vector>

#include "algorithms/catalog.hpp"

namespace peerloom::algorithms {

/// Whether it is among those that serve calls by default.
inline bool is_default(const Algorithm& algorithm) {
  const std::string_view name = algorithm.name;
  return name.find("_shot") != std::string_view::npos || name == "direct" || name == "staged" ||
         name == "pushed";
}

/// Whether all ranks exchange with each other directly.
inline bool is_exchange(const Algorithm& algorithm) {
  return is_default(algorithm) && !is_rooted(algorithm.collective);
}

inline bool is_rooted_default(const Algorithm& algorithm) {
  return is_default(algorithm) && is_rooted(algorithm.collective);
}

template <class Predicate>
std::vector<Algorithm> algorithms_where(Predicate predicate) {
  std::vector<Algorithm> found;
  for (const Algorithm& algorithm : catalog()) {
    if (predicate(algorithm)) found.push_back(algorithm);
  }
  return found;
}

}  // namespace peerloom::algorithms
