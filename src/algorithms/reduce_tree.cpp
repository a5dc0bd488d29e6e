#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

Chunk sum_up_tree(Program& program, int owner) {
  std::vector<Chunk> held(program.ranks());
  for (int node = program.ranks() - 1; node >= 0; --node) {
    const int rank = (owner + node) % program.ranks();
    std::vector terms{Program::input(rank)};
    for (const int child : {2 * node + 1, 2 * node + 2}) {
      if (child < program.ranks()) terms.push_back(held[child]);
    }
    held[node] = program.reduce_at(rank, terms);
  }
  return held.front();
}

// Sums go up a binary tree.
Program reduce_tree(Rooted layout) {
  Program program = rooted_program("tree", Collective::reduce, layout);
  program.copy(sum_up_tree(program, layout.root), Program::output(layout.root));
  return program;
}

}  // namespace peerloom::algorithms
