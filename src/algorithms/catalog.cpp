#include "algorithms/catalog.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "algorithms/hierarchy.hpp"
#include "algorithms/programs.hpp"
#include "base/names.hpp"
#include "plan/hosts.hpp"
#include "plan/lower.hpp"

namespace peerloom::algorithms {
namespace {

constexpr plan::LoweringOptions signals{};
constexpr plan::LoweringOptions packets{.protocol = plan::Protocol::packets};
constexpr plan::LoweringOptions pipeline{.pipelined = true};
constexpr plan::LoweringOptions compact{.reuse_scratch = true};

constexpr plan::Exposure inputs{.input = true};
constexpr plan::Exposure outputs{.output = true};
constexpr plan::Exposure both{.input = true, .output = true};
constexpr bool in_another_order = false;
constexpr bool not_in_place = false;

plan::Program write(plan::Program (*program)(int), const Layout& layout) { return program(layout.ranks); }
plan::Program write(plan::Program (*program)(Rooted), const Layout& layout) {
  return program({layout.ranks, layout.root});
}
plan::Program write(plan::Program (*program)(const Layout&), const Layout& layout) { return program(layout); }

plan::LoweringOptions varied(plan::LoweringOptions options, const Variation& variation) {
  if (variation.protocol && variation.protocol != options.protocol)
    options = {.protocol = *variation.protocol};
  options.workers = variation.workers;
  return options;
}

template <auto make_program, const plan::LoweringOptions& options>
plan::Plan build(const Layout& layout, const Variation& variation) {
  plan::Program program = write(make_program, layout);
  program.set_hosts(layout.hosts);
  return plan::lower(program, varied(options, variation));
}

template <auto make_program>
plan::Plan build_without_far_credits(const Layout& layout, const Variation& variation) {
  if (variation.protocol == Protocol::packets) return build<make_program, packets>(layout, variation);
  return pipeline_without_far_credits(make_program(layout), variation.workers);
}

constexpr auto all = std::to_array<Algorithm>({
    {Collective::all_reduce, "one_shot_packets", "push the input to all peers as packets, and reduce",
     build<all_reduce_one_shot, packets>},
    {Collective::all_reduce, "one_shot", "copy the input to scratch, and reduce from all peers' scratch",
     build<all_reduce_one_shot, signals>},
    {Collective::all_reduce, "two_shot_packets", "reduce-scatter and all-gather, as packets",
     build<all_reduce_two_shot, packets>},
    {Collective::all_reduce, "two_shot_direct",
     "reduce one chunk of all inputs into all outputs, with no copy", build<all_reduce_direct, signals>,
     both},
    {Collective::all_reduce, "two_shot_staged", "reduce-scatter and all-gather, pipelined through scratch",
     build<all_reduce_two_shot, pipeline>},
    {Collective::all_reduce, "two_shot_shared", "the same, with each sum stored once for all peers to pull",
     build<all_reduce_shared, pipeline>},
    {Collective::all_reduce,
     "ring",
     "pass each chunk round a ring to sum it, and again to share it",
     build<all_reduce_ring, compact>,
     {},
     in_another_order},
    {Collective::all_reduce,
     "halving_doubling",
     "recursive halving, then recursive doubling",
     build<all_reduce_halving_doubling, compact>,
     {},
     in_another_order},
    {Collective::all_reduce,
     "tree",
     "sum up a binary tree and copy back down, pipelined",
     build<all_reduce_tree, pipeline>,
     {},
     in_another_order},
    {Collective::all_reduce,
     "hierarchical",
     "sum within each host, then across hosts, and share the same way back",
     build<all_reduce_hierarchical, compact>,
     {},
     in_another_order},
    {Collective::all_reduce,
     "hierarchical_packets",
     "sum within each host, and up and down a wide tree of hosts, as packets",
     build<all_reduce_hierarchical_small, packets>,
     {},
     in_another_order},
    {Collective::all_reduce,
     "hierarchical_pipelined",
     "sum within each host, then across hosts, and share the same way back, pipelined",
     build_without_far_credits<all_reduce_hierarchical>,
     {},
     in_another_order},

    {Collective::all_gather, "one_shot_packets", "push the input to all peers as packets",
     build<all_gather_one_shot, packets>},
    {Collective::all_gather, "direct", "push the input into all outputs, with no copy",
     build<all_gather_direct, signals>, outputs},
    {Collective::all_gather, "staged", "pull from all peers' scratch, pipelined",
     build<all_gather_one_shot, pipeline>},
    {Collective::all_gather, "ring", "pass each input round a ring", build<all_gather_ring, compact>},
    {Collective::all_gather, "hierarchical", "send the input once to each host, and share it there",
     build<all_gather_hierarchical, compact>},
    {Collective::all_gather, "hierarchical_packets",
     "send a host's inputs to each other host in one message, as packets",
     build<all_gather_hierarchical_small, packets>},
    {Collective::all_gather, "hierarchical_pipelined",
     "send the input once to each host, and share it there, pipelined",
     build_without_far_credits<all_gather_hierarchical>},
    {Collective::all_gather, "pushed", "push the input to all peers' scratch, pipelined",
     build<all_gather_pushed, pipeline>},

    {Collective::reduce_scatter, "one_shot_packets", "push each block to its owner as packets, and reduce",
     build<reduce_scatter_one_shot, packets>},
    {Collective::reduce_scatter, "direct", "reduce one block of all inputs, with no copy",
     build<reduce_scatter_direct, signals>, inputs},
    {Collective::reduce_scatter, "staged", "push each block to its owner's scratch and reduce, pipelined",
     build<reduce_scatter_one_shot, pipeline>},
    {Collective::reduce_scatter,
     "ring",
     "sum each block on its way round a ring",
     build<reduce_scatter_ring, compact>,
     {},
     in_another_order},
    {Collective::reduce_scatter,
     "hierarchical",
     "sum within each host, then across hosts",
     build<reduce_scatter_hierarchical, compact>,
     {},
     in_another_order},
    {Collective::reduce_scatter,
     "hierarchical_packets",
     "send a host's sums to each other host in one message, as packets",
     build<reduce_scatter_hierarchical_small, packets>,
     {},
     in_another_order},
    {Collective::reduce_scatter,
     "hierarchical_pipelined",
     "sum within each host, then across hosts, pipelined",
     build_without_far_credits<reduce_scatter_hierarchical>,
     {},
     in_another_order},

    {Collective::all_to_all, "one_shot_packets", "push each block to its peer as packets",
     build<all_to_all_one_shot, packets>},
    {Collective::all_to_all, "direct", "push each block into its peer's output, with no copy; not in place",
     build<all_to_all_direct, signals>, outputs, true, not_in_place},
    {Collective::all_to_all, "staged", "push each block to its peer's scratch, pipelined",
     build<all_to_all_one_shot, pipeline>},

    {Collective::broadcast, "one_shot_packets", "push the input to all peers as packets",
     build<broadcast_one_shot, packets>},
    {Collective::broadcast, "direct",
     "deal chunks out to the outputs, and pull them from there, with no copy",
     build<broadcast_direct, signals>, outputs},
    {Collective::broadcast, "staged",
     "deal chunks out to the peers' scratch, and pull them from there, pipelined",
     build<broadcast_two_shot, pipeline>},
    {Collective::broadcast, "ring", "pass the message from each rank to the next, pipelined",
     build<broadcast_ring, pipeline>},
    {Collective::broadcast, "tree", "copy down a binary tree, pipelined", build<broadcast_tree, pipeline>},
    {Collective::broadcast, "hierarchical_packets",
     "copy down a wide tree of hosts, and share within each, as packets",
     build<broadcast_hierarchical_small, packets>},
    {Collective::broadcast, "hierarchical_pipelined",
     "deal chunks out to the other hosts, which pass them on, pipelined",
     build<broadcast_hierarchical, pipeline>},

    {Collective::reduce, "one_shot_packets", "push the input to the root as packets, and reduce",
     build<reduce_one_shot, packets>},
    {Collective::reduce, "direct", "the root's peers each reduce one chunk of all inputs, pipelined",
     build<reduce_direct, pipeline>, inputs},
    {Collective::reduce, "staged", "the root's peers each reduce one chunk, pipelined through scratch",
     build<reduce_two_shot, pipeline>},
    {Collective::reduce,
     "tree",
     "sum up a binary tree, pipelined",
     build<reduce_tree, pipeline>,
     {},
     in_another_order},
    {Collective::reduce,
     "hierarchical_packets",
     "sum within each host, and up a wide tree of hosts, as packets",
     build<reduce_hierarchical_small, packets>,
     {},
     in_another_order},
    {Collective::reduce,
     "hierarchical_pipelined",
     "sum within each host, then among the others, then at the root's, pipelined",
     build<reduce_hierarchical, pipeline>,
     {},
     in_another_order},

    {Collective::gather, "one_shot_packets", "push the input to the root as packets",
     build<gather_one_shot, packets>},
    {Collective::gather, "direct", "the root pulls every input, with no copy", build<gather_direct, signals>,
     inputs},
    {Collective::gather, "staged", "push the input to the root's scratch, pipelined",
     build<gather_one_shot, pipeline>},

    {Collective::scatter, "one_shot_packets", "push each block to its rank as packets",
     build<scatter_one_shot, packets>},
    {Collective::scatter, "direct", "push each block into its rank's output, with no copy",
     build<scatter_direct, signals>, outputs},
    {Collective::scatter, "staged", "push each block to its rank's scratch, pipelined",
     build<scatter_one_shot, pipeline>},
});

}  // namespace

plan::Plan Algorithm::build_on(const std::vector<int>& hosts, int root, const Variation& variation) const {
  Layout layout{static_cast<int>(hosts.size()), root, hosts};
  if (std::ranges::count(hosts, 0) == layout.ranks) layout.hosts.clear();
  plan::Plan result = lower(layout, variation);
  // One program may be several algorithms.
  result.name = name;
  return result;
}

plan::Plan Algorithm::build_on_hosts(int ranks, int ranks_per_host, int root) const {
  std::vector<int> hosts = plan::fill_hosts(ranks, ranks_per_host);
  hosts.resize(ranks);
  return build_on(hosts, root);
}

std::span<const Algorithm> catalog() { return all; }

const Algorithm& find(Collective collective, std::string_view name) {
  // A warm call comes this way, and must not allocate.
  for (const Algorithm& algorithm : all) {
    if (algorithm.collective == collective && same_name(algorithm.name, name)) return algorithm;
  }
  std::vector<const Algorithm*> candidates;
  std::vector<std::string_view> names;
  for (const Algorithm& algorithm : all) {
    if (algorithm.collective != collective) continue;
    candidates.push_back(&algorithm);
    names.push_back(algorithm.name);
  }
  return *candidates[choose(fmt::format("the {} algorithm", name_of(collective)), name, names)];
}

std::string_view default_across_hosts(Collective collective, bool small) {
  // Where every block has one sender and one receiver, a host has nothing to combine or share.
  using enum Collective;
  if (collective == all_to_all || collective == gather || collective == scatter) {
    return small ? "one_shot_packets" : "staged";
  }
  return small ? "hierarchical_packets" : "hierarchical_pipelined";
}

}  // namespace peerloom::algorithms
