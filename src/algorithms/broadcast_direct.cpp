#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// Two shots with no copy: the root deals the chunks out to its peers' outputs, and they fetch them from
// each other.
Program broadcast_direct(Rooted layout) {
  Program program = rooted_program("direct", Collective::broadcast, layout, chunk_per_peer(layout));
  const std::vector<int> peers = program.peers_of(layout.root);
  for (int index = 0; index < program.split(); ++index) {
    const Chunk chunk = Program::input(layout.root, index);
    if (!peers.empty()) program.copy(chunk, Program::output(peers[index], index));
    program.copy(chunk, Program::output(layout.root, index));
  }

  for (int turn = 1; turn < std::ssize(peers); ++turn) {
    for (int own = 0; own < std::ssize(peers); ++own) {
      const int index = (own + turn) % program.split();
      program.copy(Program::output(peers[index], index), Program::output(peers[own], index), Transfer::pull);
    }
  }
  return program;
}

}  // namespace peerloom::algorithms
