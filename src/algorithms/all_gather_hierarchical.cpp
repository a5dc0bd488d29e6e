#include "algorithms/programs.hpp"
#include "plan/hosts.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

void pass_through_hosts(Program& program, const Hosts& hosts, Chunk value, int index) {
  for (const std::vector<int>& host : hosts) {
    const Chunk arrived = program.send(value, agent_for(value.rank, host));
    for (const int rank : host) program.copy(program.send(arrived, rank), Program::output(rank, index));
  }
}

// An input goes once to each host, and the rank that it arrives at pushes it on. If the others pulled it,
// each would need a signal from the far host.
Program all_gather_hierarchical(int ranks, int ranks_per_host) {
  Program program("hierarchical", Collective::all_gather, ranks);
  program.set_hosts(plan::fill_hosts(ranks, ranks_per_host));
  const Hosts hosts = program.ranks_by_host();
  for (int rank = 0; rank < ranks; ++rank) pass_through_hosts(program, hosts, Program::input(rank), rank);
  return program;
}

}  // namespace peerloom::algorithms
