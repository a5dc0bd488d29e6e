#pragma once

#include <algorithm>
#include <vector>

#include "plan/program.hpp"

/// The built-in programs, one to a file. The catalog says how each is lowered.
namespace peerloom::algorithms {

plan::Program all_reduce_one_shot(int ranks);
plan::Program all_reduce_two_shot(int ranks);
plan::Program all_reduce_direct(int ranks);
plan::Program all_reduce_ring(int ranks);
plan::Program all_reduce_halving_doubling(int ranks);
plan::Program all_reduce_tree(int ranks);
plan::Program all_reduce_hierarchical(int ranks, int ranks_per_host);
plan::Program all_gather_one_shot(int ranks);
plan::Program all_gather_direct(int ranks);
plan::Program all_gather_ring(int ranks);
plan::Program all_gather_hierarchical(int ranks, int ranks_per_host);
plan::Program reduce_scatter_one_shot(int ranks);
plan::Program reduce_scatter_direct(int ranks);
plan::Program reduce_scatter_ring(int ranks);
plan::Program reduce_scatter_hierarchical(int ranks, int ranks_per_host);

// The halves that an all-reduce shares with a reduce-scatter and an all-gather. A `sum_` returns the chunk
// of `owner` that holds chunk `owner` of all inputs. A `pass_` puts `value` in chunk `index` of all outputs.

/// The ranks of each host.
using Hosts = std::vector<std::vector<int>>;

plan::Chunk sum_round_ring(plan::Program& program, int owner);
void pass_round_ring(plan::Program& program, plan::Chunk value, int index);
plan::Chunk sum_through_hosts(plan::Program& program, const Hosts& hosts, int owner);
void pass_through_hosts(plan::Program& program, const Hosts& hosts, plan::Chunk value, int index);

/// The rank through which a host deals with `owner`. A host's ranks share that work evenly.
inline int agent_for(int owner, const std::vector<int>& host) {
  return std::ranges::binary_search(host, owner) ? owner : host[owner % host.size()];
}

}  // namespace peerloom::algorithms
