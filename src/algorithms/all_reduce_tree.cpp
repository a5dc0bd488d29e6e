#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Sums go up a binary tree to rank 0, and the result comes back down it.
Program all_reduce_tree(int ranks) {
  Program program("tree", Collective::all_reduce, ranks);
  const Chunk sum = sum_up_tree(program, 0);
  pass_down_tree(program, sum);
  return program;
}

}  // namespace peerloom::algorithms
