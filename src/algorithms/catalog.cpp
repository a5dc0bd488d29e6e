#include "algorithms/catalog.hpp"

#include <fmt/core.h>

#include <array>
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

/// One program may be several algorithms, so the plan takes its name from the catalog.
template <plan::Program (*make_program)(int), const plan::LoweringOptions& options>
plan::Plan build(int ranks, int ranks_per_host) {
  plan::Plan result = plan::lower(make_program(ranks), options);
  result.hosts = plan::fill_hosts(ranks, ranks_per_host);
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

    {Collective::all_gather, "one_shot_packets", "push the input to all peers as packets", false, true,
     build<all_gather_one_shot, packets>},
    {Collective::all_gather, "direct", "push the input into all outputs, with no copy", true, true,
     build<all_gather_direct, signals>},
    {Collective::all_gather, "staged", "pull from all peers' scratch, pipelined", false, true,
     build<all_gather_one_shot, pipeline>},

    {Collective::reduce_scatter, "one_shot_packets", "push each block to its owner as packets, and reduce",
     false, true, build<reduce_scatter_one_shot, packets>},
    {Collective::reduce_scatter, "direct", "reduce one block of all inputs, with no copy", true, true,
     build<reduce_scatter_direct, signals>},
    {Collective::reduce_scatter, "staged", "push each block to its owner's scratch and reduce, pipelined",
     false, true, build<reduce_scatter_one_shot, pipeline>},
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
