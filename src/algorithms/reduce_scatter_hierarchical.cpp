#include "algorithms/hierarchy.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

// Each host sends each other host its sums of that host's blocks in one message.
Program reduce_scatter_hierarchical_small(const Layout& layout) {
  const std::vector<Host> hosts = hosts_of(layout);
  Program program = hierarchical_program(Collective::reduce_scatter, layout);
  std::vector<std::vector<Chunk>> sums(layout.ranks);
  for (int to = 0; to < std::ssize(hosts); ++to) {
    for (const int owner : hosts[to]) {
      for (int from = 0; from < std::ssize(hosts); ++from) {
        const Chunk sum =
            sum_within(program, hosts[from], owner, from == to ? owner : speaker(hosts, from, to));
        sums[owner].push_back(from == to ? sum : program.send(sum, speaker(hosts, to, from)));
      }
    }
  }
  // These come last, so that no message waits for another.
  for (int owner = 0; owner < layout.ranks; ++owner) {
    program.copy(program.reduce_at(owner, sums[owner]), Program::output(owner));
  }
  return program;
}

// Each host first sums a block by itself, so that only one copy of it leaves the host, along its owner's
// rail.
Program reduce_scatter_hierarchical(const Layout& layout) {
  const std::vector<Host> hosts = hosts_of(layout);
  Program program = hierarchical_program(Collective::reduce_scatter, layout);
  int rail = 0;
  for (const Host& home : hosts) {
    for (const int owner : home) {
      std::vector<Chunk> sums;
      sums.reserve(hosts.size());
      for (const Host& host : hosts) {
        sums.push_back(sum_within(program, host, owner, &host == &home ? owner : on_rail(host, rail)));
      }
      program.copy(program.reduce_at(owner, sums), Program::output(owner));
      ++rail;
    }
  }
  return program;
}

}  // namespace peerloom::algorithms
