#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

// Sums go up a binary tree to rank 0, and the result comes back down it.
Program all_reduce_tree(int ranks) {
  Program program("tree", Collective::all_reduce, ranks);
  std::vector<Chunk> held(ranks);
  for (int rank = ranks - 1; rank >= 0; --rank) {
    std::vector terms{Program::input(rank)};
    for (const int child : {2 * rank + 1, 2 * rank + 2}) {
      if (child < ranks) terms.push_back(held[child]);
    }
    held[rank] = program.reduce_at(rank, terms);
  }

  for (int rank = 0; rank < ranks; ++rank) {
    if (rank > 0) held[rank] = program.send(held[(rank - 1) / 2], rank);
    program.copy(held[rank], Program::output(rank));
  }
  return program;
}

}  // namespace peerloom::algorithms
