#include "algorithms/hierarchy.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

namespace {

/// From a term at each of some ranks, the sum of all at each of them.
std::vector<Chunk> sum_through_tree(Program& program, const std::vector<Chunk>& terms) {
  if (terms.size() == 1) return terms;
  if (terms.size() == 2) return exchange_and_sum(program, terms[0], terms[1]);
  std::vector<int> ranks;
  ranks.reserve(terms.size());
  for (const Chunk& term : terms) ranks.push_back(term.rank);
  return pass_to_branches(program, sum_through_tree(program, sum_branches(program, terms)), ranks);
}

std::vector<Chunk> sum_at_owner(Program& program, const std::vector<Chunk>& terms, std::size_t owner) {
  const Chunk sum = program.reduce_at(terms[owner].rank, terms);
  std::vector<Chunk> sums;
  sums.reserve(terms.size());
  for (const Chunk& term : terms) sums.push_back(program.send(sum, term.rank));
  return sums;
}

std::vector<Chunk> sums_of_hosts(Program& program, const std::vector<Host>& hosts, int index, int rail) {
  std::vector<Chunk> sums;
  sums.reserve(hosts.size());
  for (const Host& host : hosts) sums.push_back(sum_within(program, host, index, on_rail(host, rail)));
  return sums;
}

}  // namespace

// Each host's first rank speaks for it. Their tree ends in one host, or in two that exchange their sums.
Program all_reduce_hierarchical_small(const Layout& layout) {
  const std::vector<Host> hosts = hosts_of(layout);
  Program program = hierarchical_program(Collective::all_reduce, layout);
  const std::vector<Chunk> sums = sum_through_tree(program, sums_of_hosts(program, hosts, 0, 0));
  for (std::size_t i = 0; i < hosts.size(); ++i) share_within(program, hosts[i], sums[i], 0);
  return program;
}

// Each rail runs a two-shot all-reduce of the hosts' sums, so a chunk leaves and enters each host once. Two
// hosts move the same bytes in one exchange.
Program all_reduce_hierarchical(const Layout& layout) {
  const std::vector<Host> hosts = hosts_of(layout);
  const bool exchange = hosts.size() == 2;
  const int owners = exchange ? 1 : static_cast<int>(hosts.size());
  Program program = hierarchical_program(Collective::all_reduce, layout, owners * rails_of(hosts));
  for (int index = 0; index < program.split(); ++index) {
    const std::vector<Chunk> terms = sums_of_hosts(program, hosts, index, index / owners);
    const std::vector<Chunk> sums = exchange ? exchange_and_sum(program, terms[0], terms[1])
                                             : sum_at_owner(program, terms, index % owners);
    for (std::size_t i = 0; i < hosts.size(); ++i) share_within(program, hosts[i], sums[i], index);
  }
  return program;
}

}  // namespace peerloom::algorithms
