#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Each of the root's peers owns a chunk, reduces it, and pushes the sum to the root. So the root takes in
// one message, and not one from each peer.
Program reduce_two_shot(Rooted layout) {
  if (layout.ranks <= 2) return reduce_one_shot(layout);
  Program program = rooted_program("two_shot", Collective::reduce, layout, chunk_per_peer(layout));
  const std::vector<int> owners = program.peers_of(layout.root);
  for (int rank = 0; rank < layout.ranks; ++rank) {
    for (const int owner : program.peers_of(rank)) {
      if (owner == layout.root) continue;
      const int index = plan::position_after(layout.root, owner, layout.ranks);
      program.copy(Program::input(rank, index), program.slot(owner, rank));
    }
  }

  for (int index = 0; index < program.split(); ++index) {
    const int owner = owners[index];
    const Chunk sum = program.temporary(owner);
    program.reduce_in_rank_order(
        [&](int from) { return from == owner ? Program::input(owner, index) : program.slot(owner, from); },
        sum);
    program.copy(program.send(sum, layout.root), Program::output(layout.root, index));
  }
  return program;
}

}  // namespace peerloom::algorithms
