#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Every rank pushes its input into all outputs, so it reads the input only once.
Program all_gather_direct(int ranks) {
  Program program("direct", Collective::all_gather, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (int to = 0; to < ranks; ++to) program.copy(Program::input(rank), Program::output(to, rank));
  }
  return program;
}

}  // namespace peerloom::algorithms
