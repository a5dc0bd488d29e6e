#include "algorithms/hierarchy.hpp"

#include <algorithm>

#include "plan/hosts.hpp"
#include "plan/limits.hpp"
#include "plan/lower.hpp"

namespace peerloom::algorithms {

using plan::Chunk;
using plan::Program;

namespace {

bool has_far_credits(const plan::Plan& plan) {
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    const auto is_far = [&](const plan::Flag& flag) { return are_apart(plan, rank, flag.peer); };
    for (const plan::Step& step : plan.steps[rank]) {
      if (step.distance > 0 && std::ranges::any_of(step.flags, is_far)) return true;
    }
  }
  return false;
}

}  // namespace

Program hierarchical_program(Collective collective, const Layout& layout, int split) {
  Program program("hierarchical", collective, layout.ranks, split);
  if (is_rooted(collective)) program.set_root(layout.root);
  program.set_hosts(layout.hosts);
  return program;
}

std::vector<Host> hosts_of(const Layout& layout) {
  return hierarchical_program(Collective::all_reduce, layout).ranks_by_host();
}

std::vector<Host> hosts_from_root(const Layout& layout) {
  std::vector<Host> hosts = hierarchical_program(Collective::broadcast, layout).ranks_by_host();
  const auto has_root = [&](const Host& host) { return std::ranges::binary_search(host, layout.root); };
  std::ranges::rotate(hosts, std::ranges::find_if(hosts, has_root));
  std::ranges::rotate(hosts.front(), std::ranges::find(hosts.front(), layout.root));
  return hosts;
}

int rails_of(const std::vector<Host>& hosts) {
  std::size_t widest = 0;
  for (const Host& host : hosts) widest = std::max(widest, host.size());
  return static_cast<int>(std::min(widest, plan::limits::ranks / hosts.size()));
}

int speaker(const std::vector<Host>& hosts, int from, int other) {
  return on_rail(hosts[from], plan::position_after(from, other, static_cast<int>(hosts.size())));
}

Chunk sum_within(Program& program, const Host& host, int index, int rank) {
  std::vector<Chunk> terms;
  terms.reserve(host.size());
  for (const int member : host) terms.push_back(Program::input(member, index));
  return program.reduce_at(rank, terms);
}

// The others pull from a copy. If they read the chunk that a put had filled, each would need a signal from
// the far host. Lowering drops the copy if there are no others, and fuses it into a reduce that made the
// value.
void share_within(Program& program, const Host& host, Chunk value, int index) {
  const Chunk shown = program.temporary(value.rank);
  program.copy(value, shown);
  program.copy(value, Program::output(value.rank, index));
  for (const int rank : host) {
    if (rank != value.rank) program.copy(shown, Program::output(rank, index), Transfer::pull);
  }
}

std::vector<Chunk> exchange_and_sum(Program& program, Chunk first, Chunk second) {
  // Both sends come first, so that in a call in place a sum can go straight over the input.
  const Chunk first_there = program.send(first, second.rank);
  const Chunk second_there = program.send(second, first.rank);
  return {program.reduce_at(first.rank, {first, second_there}),
          program.reduce_at(second.rank, {first_there, second})};
}

plan::Plan pipeline_without_far_credits(const Program& program, int workers) {
  constexpr int deepest = 8;
  plan::Plan plan = lower(program, {.pipelined = true, .workers = workers});
  while (plan.depth < deepest && has_far_credits(plan)) {
    plan = lower(program, {.pipelined = true, .workers = workers, .depth = plan.depth + 1});
  }
  return plan;
}

std::vector<Chunk> sum_branches(Program& program, const std::vector<Chunk>& terms) {
  std::vector<Chunk> sums;
  for (auto first = terms.begin(); first != terms.end();) {
    const auto last = std::ranges::next(first, tree_width, terms.end());
    sums.push_back(program.reduce_at(first->rank, {first, last}));
    first = last;
  }
  return sums;
}

std::vector<Chunk> pass_to_branches(Program& program, const std::vector<Chunk>& values,
                                    const std::vector<int>& ranks) {
  std::vector<Chunk> arrived;
  arrived.reserve(ranks.size());
  for (std::size_t i = 0; i < ranks.size(); ++i)
    arrived.push_back(program.send(values[i / tree_width], ranks[i]));
  return arrived;
}

}  // namespace peerloom::algorithms
