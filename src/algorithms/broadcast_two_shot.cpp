#include "algorithms/programs.hpp"

namespace peerloom::algorithms {

using plan::Program;

// The root deals the chunks out to its peers' scratch, and they fetch them from each other. So no rank
// sends more than one message.
Program broadcast_two_shot(Rooted layout) {
  Program program = rooted_program("two_shot", Collective::broadcast, layout, chunk_per_peer(layout));
  const std::vector<int> peers = program.peers_of(layout.root);
  for (int index = 0; index < program.split(); ++index) {
    const Chunk chunk = Program::input(layout.root, index);
    if (!peers.empty()) program.copy(chunk, Program::scratch(peers[index]));
    program.copy(chunk, Program::output(layout.root, index));
  }

  for (int turn = 0; turn < std::ssize(peers); ++turn) {
    for (int own = 0; own < std::ssize(peers); ++own) {
      const int index = (own + turn) % program.split();
      program.copy(Program::scratch(peers[index]), Program::output(peers[own], index), Transfer::pull);
    }
  }
  return program;
}

}  // namespace peerloom::algorithms
