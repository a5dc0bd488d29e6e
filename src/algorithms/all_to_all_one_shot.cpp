#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Every rank pushes block r of its input to rank r. Blocks land in scratch, since in a call in place their
// places in the output may not have been sent yet.
Program all_to_all_one_shot(int ranks) {
  Program program("one_shot", Collective::all_to_all, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (const int peer : program.peers_of(rank)) {
      program.copy(Program::input(rank, peer), program.slot(peer, rank));
    }
    program.copy(Program::input(rank, rank), Program::output(rank, rank));
  }

  for (int rank = 0; rank < ranks; ++rank) {
    for (const int peer : program.peers_of(rank)) {
      program.copy(program.slot(rank, peer), Program::output(rank, peer));
    }
  }
  return program;
}

}  // namespace peerloom::algorithms
