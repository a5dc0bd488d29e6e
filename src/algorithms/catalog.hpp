#pragma once

#include <span>
#include <string_view>

#include "plan/plan.hpp"

namespace peerloom::algorithms {

/// A built-in program, with the options that it is lowered with.
struct Algorithm {
  Collective collective;
  /// Unique within the collective.
  std::string_view name;
  /// One line for `peerloom info`.
  std::string_view summary;
  /// Ranks touch each other's input or output, so both must be symmetric.
  bool needs_symmetric;
  plan::Plan (*build)(int ranks);
};

std::span<const Algorithm> catalog();

/// Throws an `InvalidArgument` that lists the collective's algorithms if it has none of that name.
const Algorithm& find(Collective collective, std::string_view name);

}  // namespace peerloom::algorithms
