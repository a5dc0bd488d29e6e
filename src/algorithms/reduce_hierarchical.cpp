#include "algorithms/hierarchy.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

// Up a tree of one rank from each host.
Program reduce_hierarchical_small(const Layout& layout) {
  Program program = hierarchical_program(Collective::reduce, layout);
  std::vector<Chunk> sums;
  for (const Host& host : hosts_from_root(layout)) sums.push_back(sum_within(program, host, 0, host.front()));
  while (sums.size() > 1) sums = sum_branches(program, sums);
  program.copy(sums.front(), Program::output(layout.root));
  return program;
}

// The other hosts each own some chunks, sum them among themselves, and pass them to the root's host. So no
// host takes in more than one message.
Program reduce_hierarchical(const Layout& layout) {
  const std::vector<Host> hosts = hosts_from_root(layout);
  if (hosts.size() == 1) return reduce_hierarchical_small(layout);
  const int owners = static_cast<int>(hosts.size()) - 1;
  Program program = hierarchical_program(Collective::reduce, layout, owners * rails_of(hosts));
  for (int index = 0; index < program.split(); ++index) {
    std::vector<Chunk> far;
    for (std::size_t i = 1; i < hosts.size(); ++i) {
      far.push_back(sum_within(program, hosts[i], index, on_rail(hosts[i], index / owners)));
    }
    const int agent = on_rail(hosts.front(), index / owners);
    const Chunk near = sum_within(program, hosts.front(), index, agent);
    const Chunk sum = program.reduce_at(agent, {near, program.reduce_at(far[index % owners].rank, far)});
    program.copy(program.send(sum, layout.root), Program::output(layout.root, index));
  }
  return program;
}

}  // namespace peerloom::algorithms
