#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "peerloom/lowering.hpp"
#include "plan/collective.hpp"
#include "plan/plan.hpp"

namespace peerloom::algorithms {

struct Layout;

/// What a tuner may change in how a program is lowered.
struct Variation {
  std::optional<Protocol> protocol{};
  int workers = 1;
};

/// A built-in program, with the options that it is lowered with.
struct Algorithm {
  Collective collective;
  /// Unique within the collective.
  std::string_view name;
  /// One line for `peerloom info`.
  std::string_view summary;
  plan::Plan (*lower)(const Layout& layout, const Variation& variation);
  /// The buffers that peers touch, at any rank, for some number of ranks.
  plan::Exposure exposes{};
  /// It reduces in rank order and rounds once on any hosts, so its results have the same bits as the
  /// default's.
  bool rank_order = true;
  /// It serves calls in place too.
  bool in_place = true;
  bool needs_symmetric = exposes.input || exposes.output;

  /// `hosts` has each rank's host, from 0 to ranks - 1. A collective without a root ignores `root`. Throws an
  /// `InvalidArgument` if a number is out of range, or the variation does not suit the program.
  plan::Plan build_on(const std::vector<int>& hosts, int root = 0, const Variation& variation = {}) const;
  /// Ranks fill the hosts in turn, and the last host may have fewer.
  plan::Plan build_on_hosts(int ranks, int ranks_per_host, int root = 0) const;
  /// With all ranks on one host.
  plan::Plan build(int ranks, int root = 0) const { return build_on_hosts(ranks, ranks, root); }
};

std::span<const Algorithm> catalog();

/// Throws an `InvalidArgument` that lists the collective's algorithms if it has none of that name.
const Algorithm& find(Collective collective, std::string_view name);

/// The name of the algorithm that serves a group on several hosts. It takes any buffers, and after
/// `plan::across_hosts` has no get and only posted puts. A `small` one has packets, and the other is
/// pipelined.
std::string_view default_across_hosts(Collective collective, bool small);

}  // namespace peerloom::algorithms
