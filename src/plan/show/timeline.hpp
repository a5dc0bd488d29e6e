#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "plan/plan.hpp"

namespace peerloom::plan {

/// One round of a plan on a grid: each step stands in the first column after all that it waits for.
struct Timeline {
  struct Cell {
    int lane = 0;
    int column = 0;
    /// Otherwise the cell only stands for a rank's memory.
    bool has_step = true;
  };

  struct Arrow {
    enum class Kind : std::uint8_t { data, packets, flag };

    Kind kind = Kind::data;
    Cell from{};
    Cell to{};
  };

  /// The rank and worker of each lane, in ascending order. Every rank has at least one.
  std::vector<std::pair<int, int>> lanes;
  /// By rank and step.
  std::vector<std::vector<Cell>> cells;
  /// A transfer runs from the step that wrote the data to the first that reads it, where there is one.
  std::vector<Arrow> arrows;
  int columns = 0;
};

/// Takes any plan, however broken.
Timeline lay_out(const Plan& plan);

}  // namespace peerloom::plan
