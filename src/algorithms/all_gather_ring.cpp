#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

void pass_round_ring(Program& program, Chunk value, int index) {
  const int first = value.rank;
  for (int hop = 0; hop < program.ranks(); ++hop) {
    value = program.send(value, (first + hop) % program.ranks());
    program.copy(value, Program::output(value.rank, index));
  }
}

// Each input goes once round the ring, so a rank sends only to the next.
Program all_gather_ring(int ranks) {
  Program program("ring", Collective::all_gather, ranks);
  for (int rank = 0; rank < ranks; ++rank) pass_round_ring(program, Program::input(rank), rank);
  return program;
}

}  // namespace peerloom::algorithms
