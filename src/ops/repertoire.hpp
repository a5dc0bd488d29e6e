#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "algorithms/catalog.hpp"
#include "execute/executor.hpp"
#include "ops/arguments.hpp"
#include "plan/collective.hpp"
#include "plan/file/load.hpp"

namespace peerloom::ops {

/// The buffers that a sound plan takes on one rank.
Shape shape_of(const plan::Plan& plan, int rank);
/// Those that must be symmetric on every rank.
plan::Exposure needs_of(const plan::Plan& plan);

/// The algorithms that a group's calls can name: the built-in ones, and the user's, which hide built-in ones
/// of the same name. Numbers are those of `group::Call::algorithm`.
class Repertoire {
 public:
  static constexpr std::size_t most_added = 4096;

  /// A verified plan of the user's.
  struct Added {
    plan::Plan plan;
    /// The buffers that must be symmetric on every rank for the plan to run as it is.
    plan::Exposure needs{};
    /// Not every rank can tell whether a call is in the plan's one mode.
    bool always_staged = false;
    /// What runs if the buffers are plain and the plan is direct, if the call's mode is not the plan's, or
    /// across hosts.
    std::optional<plan::Plan> staged{};
    /// Of this rank's buffers.
    Shape shape{};
  };

  /// A range of sizes for which the user has chosen the algorithm.
  struct Preference {
    Collective collective = Collective::all_reduce;
    std::uint16_t algorithm = 0;
    std::size_t least_bytes = 0;
    std::size_t most_bytes = 0;

    bool operator==(const Preference&) const = default;
  };

  Repertoire(group::Member& member, execute::Executor& executor) : member_(member), executor_(executor) {}

  /// Both are collective, and mean what `Group::add_algorithm` and `set_default` do.
  void add(const plan::LoadedPlan& loaded);
  void prefer(Collective collective, std::string_view name, std::size_t least_bytes, std::size_t most_bytes);

  /// With no collective, a custom one. Throws an `InvalidArgument` that lists the names if there is none
  /// such.
  std::uint16_t find(std::optional<Collective> collective, std::string_view name) const;
  /// Null for a built-in algorithm, and for one that has no plan for that root.
  const Added* added(std::uint16_t number, int root) const;
  std::string_view name(std::uint16_t number) const;
  /// Both give a plan as this group's executors take it, for the hosts that its ranks are on.
  plan::Plan plan_for(const group::Call& call) const;
  plan::Plan build(const algorithms::Algorithm& algorithm, int root) const;

  /// The latest first.
  const std::vector<Preference>& preferences() const { return preferences_; }

 private:
  struct Entry {
    std::string name;
    std::optional<Collective> collective;
    std::map<int, Added> by_root{};
  };

  plan::Plan placed(plan::Plan plan) const;
  Added checked(const plan::LoadedPlan& loaded) const;
  /// The number of entries if there is none such.
  std::size_t position_of(std::optional<Collective> collective, std::string_view name) const;

  group::Member& member_;
  execute::Executor& executor_;
  std::vector<Entry> entries_;
  std::vector<Preference> preferences_;
};

}  // namespace peerloom::ops
