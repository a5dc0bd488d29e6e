#include "algorithms/programs.hpp"
#include "plan/hosts.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

// A chunk is summed within each host, then across hosts at its owner, and goes back the same way. So it
// leaves and enters each host once.
Program all_reduce_hierarchical(int ranks, int ranks_per_host) {
  Program program("hierarchical", Collective::all_reduce, ranks, ranks);
  program.set_hosts(plan::fill_hosts(ranks, ranks_per_host));
  const Hosts hosts = program.ranks_by_host();
  for (int owner = 0; owner < ranks; ++owner) {
    const Chunk sum = sum_through_hosts(program, hosts, owner);
    pass_through_hosts(program, hosts, sum, owner);
  }
  return program;
}

}  // namespace peerloom::algorithms
