#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// The root pushes its whole input to every peer: the most for it to send, but only one trip.
Program broadcast_one_shot(Rooted layout) {
  Program program = rooted_program("one_shot", Collective::broadcast, layout);
  for (int rank = 0; rank < layout.ranks; ++rank) {
    program.copy(program.send(Program::input(layout.root), rank), Program::output(rank));
  }
  return program;
}

}  // namespace peerloom::algorithms
