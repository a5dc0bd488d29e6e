#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

Chunk sum_round_ring(Program& program, int owner) {
  Chunk sum = Program::input((owner + 1) % program.ranks(), owner);
  for (int hop = 2; hop <= program.ranks(); ++hop) {
    const int rank = (owner + hop) % program.ranks();
    sum = program.reduce_at(rank, {sum, Program::input(rank, owner)});
  }
  return sum;
}

// Each block goes once round the ring to its owner, and every rank on the way adds its own.
Program reduce_scatter_ring(int ranks) {
  Program program("ring", Collective::reduce_scatter, ranks);
  for (int owner = 0; owner < ranks; ++owner)
    program.copy(sum_round_ring(program, owner), Program::output(owner));
  return program;
}

}  // namespace peerloom::algorithms
