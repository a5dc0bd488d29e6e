#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// The root pushes block r to rank r's scratch.
Program scatter_one_shot(Rooted layout) {
  Program program = rooted_program("one_shot", Collective::scatter, layout);
  for (int rank = 0; rank < layout.ranks; ++rank) {
    program.copy(program.send(Program::input(layout.root, rank), rank), Program::output(rank));
  }
  return program;
}

}  // namespace peerloom::algorithms
