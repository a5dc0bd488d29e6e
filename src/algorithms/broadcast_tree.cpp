#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

void pass_down_tree(Program& program, Chunk value) {
  std::vector held{value};
  for (int node = 0; node < program.ranks(); ++node) {
    const int rank = (value.rank + node) % program.ranks();
    if (node > 0) held.push_back(program.send(held[(node - 1) / 2], rank));
    program.copy(held[node], Program::output(rank));
  }
}

// The message goes down a binary tree.
Program broadcast_tree(Rooted layout) {
  Program program = rooted_program("tree", Collective::broadcast, layout);
  pass_down_tree(program, Program::input(layout.root));
  return program;
}

}  // namespace peerloom::algorithms
