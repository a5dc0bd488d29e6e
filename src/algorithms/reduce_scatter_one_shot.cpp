#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Every rank pushes block r of its input to rank r, which reduces what it is sent.
Program reduce_scatter_one_shot(int ranks) {
  Program program("one_shot", Collective::reduce_scatter, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (const int owner : program.peers_of(rank)) {
      program.copy(Program::input(rank, owner), program.slot(owner, rank));
    }
  }

  for (int owner = 0; owner < ranks; ++owner) {
    program.reduce_in_rank_order(
        [&](int from) { return from == owner ? Program::input(owner, owner) : program.slot(owner, from); },
        Program::output(owner));
  }
  return program;
}

}  // namespace peerloom::algorithms
