#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "execute/executor.hpp"
#include "ops/tuning/recipe.hpp"
#include "plan/collective.hpp"
#include "plan/order.hpp"

namespace peerloom::ops {

/// The plans that a group has made from recipes. All ranks add the same ones in the same order, so that a
/// number in a call means one plan to all.
class TunedPlans {
 public:
  /// What the recipes that differ only in geometry share.
  struct Proof {
    Recipe recipe;
    /// Sound, and as this group's executors take it.
    plan::Plan plan;
    /// The buffers that must be symmetric.
    plan::Exposure needs;
    plan::Order order;
    /// It reduces in rank order, and rounds once.
    bool rank_order = true;

    bool serves(bool in_place) const {
      return plan.modes == Modes::both || in_place == (plan.modes == Modes::in_place);
    }
    /// So no rank's choice of it depends on its own buffers.
    bool takes_any_buffers() const { return needs == plan::Exposure() && plan.modes == Modes::both; }
  };

  struct Tuned {
    Recipe recipe;
    const Proof* proof;
  };

  TunedPlans(group::Member& member, execute::Executor& executor) : member_(member), executor_(executor) {}

  /// Builds and verifies the recipe's plan, once. Throws an `InvalidArgument` if this group cannot have it.
  const Proof& prove(const Recipe& recipe);
  /// Whether every call of this type gives the bits that it does by that algorithm of the catalog.
  bool keeps_bits(const Proof& proof, DataType type, std::uint16_t built_in);

  /// Collective. Returns a value for `group::Call::algorithm`, or throws an `InvalidArgument` on all ranks.
  std::uint16_t add(const Recipe& recipe);
  /// Null for the number of a built-in or added algorithm.
  const Tuned* find(std::uint16_t number) const {
    return number < group::first_tuned_algorithm ? nullptr : &tuned_[number - group::first_tuned_algorithm];
  }
  static plan::Plan plan_of(const Tuned& tuned);

 private:
  group::Member& member_;
  execute::Executor& executor_;
  std::deque<Proof> proofs_;
  std::deque<Tuned> tuned_;
};

}  // namespace peerloom::ops
