#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Every peer pushes its input to the root's scratch.
Program gather_one_shot(Rooted layout) {
  Program program = rooted_program("one_shot", Collective::gather, layout);
  const int root = layout.root;
  program.copy(Program::input(root), Program::output(root, root));
  for (const int peer : program.peers_of(root)) {
    program.copy(Program::input(peer), program.slot(root, peer));
    program.copy(program.slot(root, peer), Program::output(root, peer));
  }
  return program;
}

}  // namespace peerloom::algorithms
