#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// The root pulls every input.
Program gather_direct(Rooted layout) {
  Program program = rooted_program("direct", Collective::gather, layout);
  for (int rank = 0; rank < layout.ranks; ++rank) {
    program.copy(Program::input(rank), Program::output(layout.root, rank), Transfer::pull);
  }
  return program;
}

}  // namespace peerloom::algorithms
