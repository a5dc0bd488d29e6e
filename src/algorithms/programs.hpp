#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "plan/program.hpp"

/// The built-in programs, one to a file. The catalog says how each is lowered.
namespace peerloom::algorithms {

plan::Program all_reduce_one_shot(int ranks);
plan::Program all_reduce_two_shot(int ranks);
plan::Program all_reduce_shared(int ranks);
plan::Program all_reduce_direct(int ranks);
plan::Program all_reduce_ring(int ranks);
plan::Program all_reduce_halving_doubling(int ranks);
plan::Program all_reduce_tree(int ranks);
plan::Program all_gather_one_shot(int ranks);
plan::Program all_gather_direct(int ranks);
plan::Program all_gather_pushed(int ranks);
plan::Program all_gather_ring(int ranks);
plan::Program reduce_scatter_one_shot(int ranks);
plan::Program reduce_scatter_direct(int ranks);
plan::Program reduce_scatter_ring(int ranks);
plan::Program all_to_all_one_shot(int ranks);
plan::Program all_to_all_direct(int ranks);

struct Rooted {
  int ranks;
  int root;
};

plan::Program broadcast_one_shot(Rooted layout);
plan::Program broadcast_two_shot(Rooted layout);
plan::Program broadcast_direct(Rooted layout);
plan::Program broadcast_ring(Rooted layout);
plan::Program broadcast_tree(Rooted layout);
plan::Program reduce_one_shot(Rooted layout);
plan::Program reduce_two_shot(Rooted layout);
plan::Program reduce_direct(Rooted layout);
plan::Program reduce_tree(Rooted layout);
plan::Program gather_one_shot(Rooted layout);
plan::Program gather_direct(Rooted layout);
plan::Program scatter_one_shot(Rooted layout);
plan::Program scatter_direct(Rooted layout);

struct Layout {
  int ranks;
  int root;
  /// As in `Plan::hosts`.
  std::vector<int> hosts;
};

plan::Program all_reduce_hierarchical(const Layout& layout);
plan::Program all_reduce_hierarchical_small(const Layout& layout);
plan::Program all_gather_hierarchical(const Layout& layout);
plan::Program all_gather_hierarchical_small(const Layout& layout);
plan::Program reduce_scatter_hierarchical(const Layout& layout);
plan::Program reduce_scatter_hierarchical_small(const Layout& layout);
plan::Program broadcast_hierarchical(const Layout& layout);
plan::Program broadcast_hierarchical_small(const Layout& layout);
plan::Program reduce_hierarchical(const Layout& layout);
plan::Program reduce_hierarchical_small(const Layout& layout);

inline plan::Program rooted_program(std::string name, Collective collective, Rooted layout, int split = 1) {
  plan::Program program(std::move(name), collective, layout.ranks, split);
  program.set_root(layout.root);
  return program;
}

/// The split that gives each of the root's peers a chunk.
inline int chunk_per_peer(Rooted layout) { return std::max(layout.ranks, 2) - 1; }

// The halves that an all-reduce shares with other collectives. A `sum_` returns the chunk of `owner` that
// holds chunk `owner` of all inputs. A `pass_` puts `value` in chunk `index` of all outputs. Trees have one
// chunk.

plan::Chunk sum_round_ring(plan::Program& program, int owner);
void pass_round_ring(plan::Program& program, plan::Chunk value, int index);
plan::Chunk sum_up_tree(plan::Program& program, int owner);
void pass_down_tree(plan::Program& program, plan::Chunk value);

}  // namespace peerloom::algorithms
