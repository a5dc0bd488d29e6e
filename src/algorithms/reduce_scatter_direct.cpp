#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Rank r reduces block r straight from all inputs.
Program reduce_scatter_direct(int ranks) {
  Program program("direct", Collective::reduce_scatter, ranks);
  for (int owner = 0; owner < ranks; ++owner) {
    program.reduce_in_rank_order([&](int from) { return Program::input(from, owner); },
                                 Program::output(owner));
  }
  return program;
}

}  // namespace peerloom::algorithms
