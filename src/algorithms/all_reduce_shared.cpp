#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Two shots through scratch, where an owner stores its sum once for all peers. That saves stores, and suits
// GPUs, where no reader's cache keeps a copy that the next sum would have to take back.
Program all_reduce_shared(int ranks) {
  Program program("two_shot_shared", Collective::all_reduce, ranks, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (const int owner : program.peers_of(rank)) {
      program.copy(Program::input(rank, owner), program.slot(owner, rank));
    }
  }

  std::vector<plan::Chunk> shown;
  for (int owner = 0; owner < ranks; ++owner) {
    const plan::Chunk sum = Program::output(owner, owner);
    program.reduce_in_rank_order(
        [&](int from) { return from == owner ? Program::input(owner, owner) : program.slot(owner, from); },
        sum);
    if (ranks > 1) program.copy(sum, shown.emplace_back(program.temporary(owner)));
  }

  for (int rank = 0; rank < ranks; ++rank) {
    for (const int owner : program.peers_of(rank)) {
      program.copy(shown[owner], Program::output(rank, owner), plan::Transfer::pull);
    }
  }
  return program;
}

}  // namespace peerloom::algorithms
