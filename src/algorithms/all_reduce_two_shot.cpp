#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// A reduce-scatter and then an all-gather, through scratch. Rank r owns chunk r.
Program all_reduce_two_shot(int ranks) {
  Program program("two_shot", Collective::all_reduce, ranks, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (const int owner : program.peers_of(rank)) {
      program.copy(Program::input(rank, owner), program.slot(owner, rank));
    }
  }

  for (int owner = 0; owner < ranks; ++owner) {
    const plan::Chunk sum = Program::output(owner, owner);
    program.reduce_in_rank_order(
        [&](int from) { return from == owner ? Program::input(owner, owner) : program.slot(owner, from); },
        sum);
    // The sum goes back into the slots just read. They are in the owner's cache, and each then returns to
    // the rank that fills it next, which so needs no credit.
    for (const int peer : program.peers_of(owner)) program.copy(sum, program.slot(owner, peer));
  }

  for (int rank = 0; rank < ranks; ++rank) {
    for (const int owner : program.peers_of(rank)) {
      program.copy(program.slot(owner, rank), Program::output(rank, owner), plan::Transfer::pull);
    }
  }
  return program;
}

}  // namespace peerloom::algorithms
