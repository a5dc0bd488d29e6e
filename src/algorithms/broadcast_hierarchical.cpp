#include "algorithms/hierarchy.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

namespace {

/// Returns the value at each of the ranks, of which the first has it.
std::vector<Chunk> pass_through_tree(Program& program, Chunk value, const std::vector<int>& ranks) {
  if (ranks.size() == 1) return {value};
  std::vector<int> heads;
  for (std::size_t i = 0; i < ranks.size(); i += tree_width) heads.push_back(ranks[i]);
  return pass_to_branches(program, pass_through_tree(program, value, heads), ranks);
}

}  // namespace

// Down a tree of one rank from each host.
Program broadcast_hierarchical_small(const Layout& layout) {
  const std::vector<Host> hosts = hosts_from_root(layout);
  Program program = hierarchical_program(Collective::broadcast, layout);
  std::vector<int> leaders;
  leaders.reserve(hosts.size());
  for (const Host& host : hosts) leaders.push_back(host.front());
  const std::vector<Chunk> values = pass_through_tree(program, Program::input(layout.root), leaders);
  for (std::size_t i = 0; i < hosts.size(); ++i) share_within(program, hosts[i], values[i], 0);
  return program;
}

// The root's host deals the chunks out to the other hosts, which pass them on to each other. So no host sends
// more than one message.
Program broadcast_hierarchical(const Layout& layout) {
  const std::vector<Host> hosts = hosts_from_root(layout);
  const int owners = static_cast<int>(hosts.size()) - 1;
  Program program =
      hierarchical_program(Collective::broadcast, layout, std::max(owners * rails_of(hosts), 1));
  for (int index = 0; index < program.split(); ++index) {
    const Chunk chunk = Program::input(layout.root, index);
    share_within(program, hosts.front(), chunk, index);
    if (owners == 0) break;
    const int rail = index / owners;
    const Chunk leaving = Program::output(on_rail(hosts.front(), rail), index);
    const Chunk dealt = program.send(leaving, on_rail(hosts[1 + index % owners], rail));
    for (std::size_t i = 1; i < hosts.size(); ++i) {
      share_within(program, hosts[i], program.send(dealt, on_rail(hosts[i], rail)), index);
    }
  }
  return program;
}

}  // namespace peerloom::algorithms
