#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Every peer pushes its whole input to the root, which reduces everything itself.
Program reduce_one_shot(Rooted layout) {
  Program program = rooted_program("one_shot", Collective::reduce, layout);
  const int root = layout.root;
  for (const int peer : program.peers_of(root)) program.copy(Program::input(peer), program.slot(root, peer));
  program.reduce_in_rank_order(
      [&](int from) { return from == root ? Program::input(root) : program.slot(root, from); },
      Program::output(root));
  return program;
}

}  // namespace peerloom::algorithms
