#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Every rank pushes block r of its input straight into rank r's output.
Program all_to_all_direct(int ranks) {
  Program program("direct", Collective::all_to_all, ranks);
  program.set_modes(Modes::out_of_place);
  for (int rank = 0; rank < ranks; ++rank) {
    for (const int peer : program.peers_of(rank)) {
      program.copy(Program::input(rank, peer), Program::output(peer, rank));
    }
    program.copy(Program::input(rank, rank), Program::output(rank, rank));
  }
  return program;
}

}  // namespace peerloom::algorithms
