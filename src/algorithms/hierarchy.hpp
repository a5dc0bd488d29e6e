#pragma once

#include <cstddef>
#include <vector>

#include "algorithms/programs.hpp"

/// What the hierarchical programs share. They keep three rules, so that all their puts are posted and no byte
/// crosses between hosts twice: data is summed within a host before it leaves, is pushed to one rank of the
/// host that it goes to, and is read there by that rank alone.
namespace peerloom::algorithms {

/// The ranks of one host.
using Host = std::vector<int>;

/// In the order of their numbers, except that the root's host comes first, and the root first in it.
std::vector<Host> hosts_from_root(const Layout& layout);
/// In the order of their numbers.
std::vector<Host> hosts_of(const Layout& layout);

plan::Program hierarchical_program(Collective collective, const Layout& layout, int split = 1);

/// A *rail* is one rank of each host. Chunks that take different rails share a host's network work out among
/// its ranks, and a rank hears from the ranks that it sends to, which so need no credits.
inline int on_rail(const Host& host, std::size_t rail) { return host[rail % host.size()]; }
/// Enough for every rank to be on one, unless the chunks of all hosts' rails would be too many.
int rails_of(const std::vector<Host>& hosts);

/// The rank through which host `from` deals with host `other`, in both directions, when all that passes
/// between them is to be one message each way. A host's ranks take the other hosts in turn.
int speaker(const std::vector<Host>& hosts, int from, int other);

/// Returns the chunk of `rank` that holds chunk `index` of the host's inputs, combined.
plan::Chunk sum_within(plan::Program& program, const Host& host, int index, int rank);
/// Puts `value`, which one of the host's ranks holds, in chunk `index` of their outputs.
void share_within(plan::Program& program, const Host& host, plan::Chunk value, int index);

/// Both ranks combine the two terms, in the same order. Returns their sums.
std::vector<plan::Chunk> exchange_and_sum(plan::Program& program, plan::Chunk first, plan::Chunk second);

/// A credit to another host is a message of its own. Where hosts differ in size, a deeper pipeline does
/// without.
plan::Plan pipeline_without_far_credits(const plan::Program& program, int workers);

// Small messages go up and down a tree of hosts. It is wide, since a hop costs as much as several messages
// that are sent back to back.

inline constexpr std::size_t tree_width = 8;

/// One level up: the first of each `tree_width` terms takes in the others.
std::vector<plan::Chunk> sum_branches(plan::Program& program, const std::vector<plan::Chunk>& terms);
/// One level down: each value goes to `tree_width` of the ranks.
std::vector<plan::Chunk> pass_to_branches(plan::Program& program, const std::vector<plan::Chunk>& values,
                                          const std::vector<int>& ranks);

}  // namespace peerloom::algorithms
