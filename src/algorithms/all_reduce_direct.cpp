#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Two shots with no copy: rank r reduces chunk r of all inputs into chunk r of all outputs.
Program all_reduce_direct(int ranks) {
  Program program("direct", Collective::all_reduce, ranks, ranks);
  for (int owner = 0; owner < ranks; ++owner) {
    const plan::Chunk sum = Program::output(owner, owner);
    program.reduce_in_rank_order([&](int from) { return Program::input(from, owner); }, sum);
    for (const int peer : program.peers_of(owner)) program.copy(sum, Program::output(peer, owner));
  }
  return program;
}

}  // namespace peerloom::algorithms
