#pragma once

#include <vector>

#include "plan/import/graph.hpp"

namespace peerloom::plan::mscclpp {

/// Which events come before which, by the order within blocks and by edges of at least some strength.
class Precedence {
 public:
  /// Of a graph whose events can all run. Throws an `InvalidArgument` if it is too large.
  Precedence(const Graph& graph, Strength least);

  /// Whether `first` is `second`, or comes before it in every run.
  bool operator()(int first, int second) const;

 private:
  /// The last event that is known to be over in each block that has been heard from, in ascending order.
  /// Most hear from few of the thousands of blocks that a plan may have.
  using Clock = std::vector<int>;

  void learn(Clock& clock, const Clock& news, int sender);

  const Graph& graph_;
  /// Events share a clock until one learns more.
  std::vector<Clock> clocks_;
  // By event.
  std::vector<int> clock_of_;
  std::vector<int> block_of_;
  /// Room for `learn`.
  Clock merged_;
};

}  // namespace peerloom::plan::mscclpp
