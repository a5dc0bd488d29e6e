#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// The root pushes block r straight into rank r's output.
Program scatter_direct(Rooted layout) {
  Program program = rooted_program("direct", Collective::scatter, layout);
  for (int rank = 0; rank < layout.ranks; ++rank) {
    program.copy(Program::input(layout.root, rank), Program::output(rank));
  }
  return program;
}

}  // namespace peerloom::algorithms
