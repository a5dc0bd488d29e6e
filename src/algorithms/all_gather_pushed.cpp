#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Every rank pushes its input to every peer's scratch. Each chunk goes straight from its owner to its reader,
// so across hosts these two alone need to know its length.
Program all_gather_pushed(int ranks) {
  Program program("pushed", Collective::all_gather, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (const int peer : program.peers_of(rank))
      program.copy(Program::input(rank), program.slot(peer, rank));
    program.copy(Program::input(rank), Program::output(rank, rank));
  }

  for (int rank = 0; rank < ranks; ++rank) {
    for (const int peer : program.peers_of(rank)) {
      program.copy(program.slot(rank, peer), Program::output(rank, peer));
    }
  }
  return program;
}

}  // namespace peerloom::algorithms
