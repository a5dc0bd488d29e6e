#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Every rank shows its input in its own scratch, and its peers fetch it from there.
Program all_gather_one_shot(int ranks) {
  Program program("one_shot", Collective::all_gather, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    program.copy(Program::input(rank), Program::scratch(rank));
    program.copy(Program::input(rank), Program::output(rank, rank));
  }

  for (int rank = 0; rank < ranks; ++rank) {
    for (const int peer : program.peers_of(rank)) {
      program.copy(Program::scratch(peer), Program::output(rank, peer), plan::Transfer::pull);
    }
  }
  return program;
}

}  // namespace peerloom::algorithms
