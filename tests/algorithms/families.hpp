#pragma once

#include <vector>

#include "algorithms/catalog.hpp"

namespace peerloom::algorithms {

/// Whether all ranks exchange with each other directly, as in the algorithms that serve calls by default.
inline bool is_exchange(const Algorithm& algorithm) {
  const std::string_view name = algorithm.name;
  return name.find("_shot") != std::string_view::npos || name == "direct" || name == "staged";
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
