#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// The message goes from each rank to the next. In a pipeline, all links are busy at once.
Program broadcast_ring(Rooted layout) {
  Program program = rooted_program("ring", Collective::broadcast, layout);
  pass_round_ring(program, Program::input(layout.root), 0);
  return program;
}

}  // namespace peerloom::algorithms
