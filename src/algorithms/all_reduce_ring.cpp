#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

// Each chunk goes round the ring once to be summed, and once more to be shared. That is the least traffic,
// on one link a rank, but 2(n-1) trips in a row.
Program all_reduce_ring(int ranks) {
  Program program("ring", Collective::all_reduce, ranks, ranks);
  for (int owner = 0; owner < ranks; ++owner) {
    const Chunk sum = sum_round_ring(program, owner);
    pass_round_ring(program, sum, owner);
  }
  return program;
}

}  // namespace peerloom::algorithms
