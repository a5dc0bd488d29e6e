#include "algorithms/programs.hpp"
#include "plan/hosts.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

Chunk sum_through_hosts(Program& program, const Hosts& hosts, int owner) {
  std::vector<Chunk> sums;
  sums.reserve(hosts.size());
  for (const std::vector<int>& host : hosts) {
    std::vector<Chunk> terms;
    terms.reserve(host.size());
    for (const int rank : host) terms.push_back(Program::input(rank, owner));
    sums.push_back(program.reduce_at(agent_for(owner, host), terms));
  }
  return program.reduce_at(owner, sums);
}

// Each host first sums a block by itself, so that only one copy of it leaves the host.
Program reduce_scatter_hierarchical(int ranks, int ranks_per_host) {
  Program program("hierarchical", Collective::reduce_scatter, ranks);
  program.set_hosts(plan::fill_hosts(ranks, ranks_per_host));
  const Hosts hosts = program.ranks_by_host();
  for (int owner = 0; owner < ranks; ++owner) {
    program.copy(sum_through_hosts(program, hosts, owner), Program::output(owner));
  }
  return program;
}

}  // namespace peerloom::algorithms
