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
  /// It reduces in rank order and rounds once on any hosts, so its results have the same bits as the
  /// default's.
  bool rank_order;
  /// Ranks fill the hosts in turn, and the last host may have fewer. Throws an `InvalidArgument` if either
  /// number is out of range.
  plan::Plan (*build_on_hosts)(int ranks, int ranks_per_host);

  /// With all ranks on one host.
  plan::Plan build(int ranks) const { return build_on_hosts(ranks, ranks); }
};

std::span<const Algorithm> catalog();

/// Throws an `InvalidArgument` that lists the collective's algorithms if it has none of that name.
const Algorithm& find(Collective collective, std::string_view name);

}  // namespace peerloom::algorithms
