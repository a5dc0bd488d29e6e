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
  bool operator()(int first, int second) const {
    const int block = graph_.events[first].block;
    return block == graph_.events[second].block ? first <= second
                                                : first <= clocks_[clock_of_[second]][block];
  }

 private:
  const Graph& graph_;
  /// For each block, its last event that is known to be over. Events share a clock until one learns more.
  std::vector<std::vector<int>> clocks_;
  std::vector<int> clock_of_;
};

}  // namespace peerloom::plan::mscclpp
