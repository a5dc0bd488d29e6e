#include "algorithms/catalog.hpp"

#include <fmt/core.h>

#include <array>
#include <type_traits>
#include <vector>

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

/// One program may be several algorithms, so the plan takes its name from the catalog.
template <auto make_program, const plan::LoweringOptions& options>
plan::Plan build(int ranks, int ranks_per_host) {
  plan::Plan result;
  if constexpr (std::is_invocable_v<decltype(make_program), int, int>) {
    result = plan::lower(make_program(ranks, ranks_per_host), options);
  } else {
    plan::Program program = make_program(ranks);
    program.set_hosts(plan::fill_hosts(ranks, ranks_per_host));
    result = plan::lower(program, options);
  }
  for (const Algorithm& algorithm : catalog()) {
    if (algorithm.build_on_hosts == &build<make_program, options>) result.name = algorithm.name;
  }
  return result;
}

constexpr auto all = std::to_array<Algorithm>({
    {Collective::all_reduce, "one_shot_packets", "push the input to all peers as packets, and reduce", false,
     true, build<all_reduce_one_shot, packets>},
    {Collective::all_reduce, "one_shot", "copy the input to scratch, and reduce from all peers' scratch",
     false, true, build<all_reduce_one_shot, signals>},
    {Collective::all_reduce, "two_shot_packets", "reduce-scatter and all-gather, as packets", false, true,
     build<all_reduce_two_shot, packets>},
    {Collective::all_reduce, "two_shot_direct",
     "reduce one chunk of all inputs into all outputs, with no copy", true, true,
     build<all_reduce_direct, signals>},
    {Collective::all_reduce, "two_shot_staged", "reduce-scatter and all-gather, pipelined through scratch",
     false, true, build<all_reduce_two_shot, pipeline>},
    {Collective::all_reduce, "ring", "pass each chunk round a ring to sum it, and again to share it", false,
     false, build<all_reduce_ring, compact>},
    {Collective::all_reduce, "halving_doubling", "recursive halving, then recursive doubling", false, false,
     build<all_reduce_halving_doubling, compact>},
    {Collective::all_reduce, "tree", "sum up a binary tree and copy back down, pipelined", false, false,
     build<all_reduce_tree, pipeline>},
    {Collective::all_reduce, "hierarchical",
     "sum within each host, then across hosts, and share the same way back", false, false,
     build<all_reduce_hierarchical, compact>},

    {Collective::all_gather, "one_shot_packets", "push the input to all peers as packets", false, true,
     build<all_gather_one_shot, packets>},
    {Collective::all_gather, "direct", "push the input into all outputs, with no copy", true, true,
     build<all_gather_direct, signals>},
    {Collective::all_gather, "staged", "pull from all peers' scratch, pipelined", false, true,
     build<all_gather_one_shot, pipeline>},
    {Collective::all_gather, "ring", "pass each input round a ring", false, true,
     build<all_gather_ring, compact>},
    {Collective::all_gather, "hierarchical", "send the input once to each host, and share it there", false,
     true, build<all_gather_hierarchical, compact>},

    {Collective::reduce_scatter, "one_shot_packets", "push each block to its owner as packets, and reduce",
     false, true, build<reduce_scatter_one_shot, packets>},
    {Collective::reduce_scatter, "direct", "reduce one block of all inputs, with no copy", true, true,
     build<reduce_scatter_direct, signals>},
    {Collective::reduce_scatter, "staged", "push each block to its owner's scratch and reduce, pipelined",
     false, true, build<reduce_scatter_one_shot, pipeline>},
    {Collective::reduce_scatter, "ring", "sum each block on its way round a ring", false, false,
     build<reduce_scatter_ring, compact>},
    {Collective::reduce_scatter, "hierarchical", "sum within each host, then across hosts", false, false,
     build<reduce_scatter_hierarchical, compact>},
});

}  // namespace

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

}  // namespace peerloom::algorithms
