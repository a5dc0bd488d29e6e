#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Each of the root's peers reduces one chunk straight from all inputs. The sums reach the root through
// scratch, since only the root knows whether its output is symmetric.
Program reduce_direct(Rooted layout) {
  Program program = rooted_program("direct", Collective::reduce, layout, chunk_per_peer(layout));
  const int root = layout.root;
  const std::vector<int> owners = layout.ranks <= 2 ? std::vector{root} : program.peers_of(root);
  for (int index = 0; index < program.split(); ++index) {
    const Chunk sum = program.temporary(owners[index]);
    program.reduce_in_rank_order([&](int from) { return Program::input(from, index); }, sum);
    program.copy(program.send(sum, root), Program::output(root, index));
  }
  return program;
}

}  // namespace peerloom::algorithms
