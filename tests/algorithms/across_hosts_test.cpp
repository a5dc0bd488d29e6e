#include <gmock/gmock.h>

#include <map>
#include <set>
#include <string>

#include "algorithms/families.hpp"
#include "algorithms/network_costs.hpp"
#include "algorithms/programs.hpp"
#include "peerloom/error.hpp"
#include "plan/chunks.hpp"
#include "plan/crossing.hpp"
#include "plan/lower.hpp"
#include "plan/origins.hpp"
#include "plan/sequence.hpp"

namespace peerloom::algorithms {
namespace {

using plan::Plan;
using plan::Step;
using plan::network::costs_of;

const std::vector<std::vector<int>>& layouts() {
  static const std::vector<std::vector<int>> all{
      {0, 1},       {0, 0, 1, 1},    {0, 0, 0, 1},       {0, 1, 1, 1},          {0, 1, 0, 1},
      {0, 1, 2, 3}, {0, 0, 0, 1, 1}, {0, 0, 1, 1, 2, 2}, {4, 0, 4, 2, 0, 4, 4}, {0, 0, 0, 0, 1, 1, 1, 1}};
  return all;
}

TEST(AcrossHosts, HoldsForEveryBuiltIn) {
  for (const Algorithm& algorithm : catalog()) {
    for (const std::vector<int>& hosts : layouts()) {
      const int ranks = static_cast<int>(hosts.size());
      const Plan plan = algorithm.build_on(hosts, ranks / 2);
      EXPECT_TRUE(crosses_well(algorithm.needs_symmetric ? staged(plan) : plan, hosts))
          << name_of(algorithm.collective) << " " << algorithm.name << testing::PrintToString(hosts);
    }
  }
}

TEST(AcrossHosts, HoldsWithSeveralWorkersCreditsAndSharedScratch) {
  for (const std::vector<int>& hosts : layouts()) {
    for (const auto program : {all_reduce_one_shot, all_reduce_two_shot, all_reduce_ring, all_reduce_tree,
                               all_gather_ring, all_to_all_one_shot}) {
      for (const LoweringOptions& options : {LoweringOptions{.protocol = Protocol::packets, .workers = 3},
                                             {.pipelined = true, .workers = 2},
                                             {.workers = 2, .depth = 1, .reuse_scratch = true}}) {
        const Plan plan = lower(program(static_cast<int>(hosts.size())), options);
        EXPECT_TRUE(crosses_well(plan, hosts)) << plan.name << testing::PrintToString(hosts);
      }
    }
  }
}

Plan default_plan(Collective collective, bool small, const std::vector<int>& hosts, int root = 0) {
  return across_hosts(find(collective, default_across_hosts(collective, small)).build_on(hosts, root), hosts);
}

/// The least that can cross between hosts, as a multiple of the message.
double lower_bound(Collective collective, const std::vector<int>& hosts, int root) {
  std::map<int, double> sizes;
  for (const int host : hosts) ++sizes[host];
  const auto ranks = static_cast<double>(hosts.size());
  const auto other_hosts = static_cast<double>(sizes.size() - 1);
  switch (collective) {
    case Collective::all_reduce: return 2 * other_hosts;
    case Collective::gather:
    case Collective::scatter: return (ranks - sizes[hosts[root]]) / ranks;
    case Collective::all_to_all: {
      double blocks = 0;
      for (const auto& [host, size] : sizes) blocks += size * (ranks - size);
      return blocks / ranks;
    }
    default: return other_hosts;
  }
}

class DefaultAcrossHosts : public testing::TestWithParam<std::tuple<Collective, bool>> {
 protected:
  static Collective collective() { return std::get<0>(GetParam()); }
  static bool small() { return std::get<1>(GetParam()); }

  static void check(const std::vector<int>& hosts, int root) {
    SCOPED_TRACE(testing::PrintToString(hosts) + ", root " + std::to_string(root));
    const Plan plan = default_plan(collective(), small(), hosts, root);
    const Report report = verify(plan);
    ASSERT_TRUE(report.sound()) << failure_with(report).message();
    EXPECT_EQ(plan.modes, Modes::both);
    EXPECT_FALSE(is_direct(plan));
    EXPECT_EQ(plan.packet_chunks > 0, small());
    EXPECT_NO_THROW(origins(plan));
    EXPECT_DOUBLE_EQ(report.between_hosts.messages, lower_bound(collective(), hosts, root));

    const plan::network::Costs costs = costs_of(plan);
    EXPECT_EQ(costs.gets, 0);
    EXPECT_EQ(costs.acknowledged_puts, 0);
    EXPECT_EQ(costs.lone_puts, 0);
    // Data that flows one way needs credits.
    EXPECT_LE(costs.bare_signals, is_rooted(collective()) && !small() ? costs.signals_with_data : 0);
  }
};

TEST_P(DefaultAcrossHosts, MovesTheLeastInPostedPutsThatCarryTheirFlags) {
  for (const std::vector<int>& hosts : layouts()) {
    const int roots = is_rooted(collective()) ? static_cast<int>(hosts.size()) : 1;
    for (int root = 0; root < roots; ++root) check(hosts, root);
  }
  for (const auto& [ranks, per_host] : {std::pair(9, 1), {17, 1}, {9, 8}, {14, 4}, {21, 2}, {32, 8}}) {
    check(plan::fill_hosts(ranks, per_host), ranks / 2);
  }
}

INSTANTIATE_TEST_SUITE_P(Catalog, DefaultAcrossHosts,
                         testing::Combine(testing::Values(Collective::all_reduce, Collective::all_gather,
                                                          Collective::reduce_scatter, Collective::all_to_all,
                                                          Collective::broadcast, Collective::reduce,
                                                          Collective::gather, Collective::scatter),
                                          testing::Bool()),
                         [](const auto& test) {
                           return std::string(name_of(std::get<0>(test.param))) +
                                  (std::get<1>(test.param) ? "_small" : "_large");
                         });

TEST(AcrossHosts, SmallMessagesTakeFewMessagesAndHops) {
  const auto count = [](Collective collective, const std::vector<int>& hosts) {
    const plan::network::Costs costs = costs_of(default_plan(collective, true, hosts));
    return std::pair(static_cast<int>(costs.messages()), costs.hops);
  };
  for (const std::vector<int>& hosts : layouts()) {
    SCOPED_TRACE(testing::PrintToString(hosts));
    const int others = static_cast<int>(std::set(hosts.begin(), hosts.end()).size()) - 1;
    EXPECT_EQ(count(Collective::all_reduce, hosts), std::pair(2 * others, others == 1 ? 1 : 2));
    EXPECT_EQ(count(Collective::all_gather, hosts), std::pair(others * (others + 1), 1));
    EXPECT_EQ(count(Collective::reduce_scatter, hosts), std::pair(others * (others + 1), 1));
    EXPECT_EQ(count(Collective::broadcast, hosts), std::pair(others, 1));
    EXPECT_EQ(count(Collective::reduce, hosts), std::pair(others, 1));
  }
  EXPECT_EQ(count(Collective::all_reduce, plan::fill_hosts(16, 1)), std::pair(30, 3));
  EXPECT_EQ(count(Collective::all_reduce, plan::fill_hosts(128, 1)), std::pair(254, 5));
}

TEST(AcrossHosts, LargeMessagesSpreadTheNetworkWorkOverAllRanks) {
  for (const Collective collective :
       {Collective::all_reduce, Collective::all_gather, Collective::reduce_scatter}) {
    for (const auto& hosts : {plan::fill_hosts(8, 4), plan::fill_hosts(12, 3), std::vector{0, 1, 0, 1}}) {
      const Plan plan = default_plan(collective, false, hosts);
      const plan::network::Costs costs = costs_of(plan);
      EXPECT_EQ(costs.messages(), costs.most_from_a_rank * plan.ranks());
      EXPECT_EQ(costs.hops, collective == Collective::all_reduce && hosts.back() > 1 ? 2 : 1);
      EXPECT_LE(plan.depth, 4);
    }
  }
}

TEST(AcrossHosts, TwoLoneRanksPutTheirInputAndReduceIntoTheirOutput) {
  for (const bool small : {true, false}) {
    const Plan plan = default_plan(Collective::all_reduce, small, {0, 1});
    EXPECT_EQ(plan.scratch_chunks, 1);
    for (const auto& steps : plan.steps) {
      using enum Step::Kind;
      std::vector<Step::Kind> kinds;
      kinds.reserve(steps.size());
      for (const Step& step : steps) kinds.push_back(step.kind);
      EXPECT_THAT(kinds, testing::ElementsAre(copy, signal, wait, reduce));
    }
  }
}

/// For each rank, the terms of each output chunk with their order and brackets.
std::vector<std::vector<std::string>> formulas_of(const Plan& plan) {
  std::map<Chunk, std::string> held;
  for (const plan::Location& move : moves_in_sequence(plan)) {
    const Step& step = plan.steps[move.rank][move.step];
    std::string formula;
    for (const Chunk& chunk : step.sources) {
      formula += chunk.buffer == Chunk::Buffer::input ? plan::describe(chunk) : held.at(chunk);
    }
    for (const Chunk& chunk : step.destinations) {
      held[chunk] = step.kind == Step::Kind::reduce ? "(" + formula + ")" : formula;
    }
  }
  std::vector<std::vector<std::string>> formulas(plan.ranks());
  for (const auto& [chunk, formula] : held) {
    if (chunk.buffer == Chunk::Buffer::output) formulas[chunk.rank].push_back(formula);
  }
  return formulas;
}

TEST(AcrossHosts, AnAllReduceGivesEveryRankTheSameBits) {
  std::vector<std::vector<int>> all = layouts();
  all.push_back(plan::fill_hosts(23, 2));
  for (const std::vector<int>& hosts : all) {
    for (const bool small : {true, false}) {
      const auto formulas = formulas_of(default_plan(Collective::all_reduce, small, hosts));
      EXPECT_THAT(formulas, testing::Each(formulas.front()));
    }
  }
}

TEST(AcrossHosts, APushedAllGatherIsAllPostedPuts) {
  for (const std::vector<int>& hosts : layouts()) {
    const auto costs = costs_of(across_hosts(find(Collective::all_gather, "pushed").build_on(hosts), hosts));
    EXPECT_GT(costs.signals_with_data, 0);
    EXPECT_EQ(costs.gets + costs.acknowledged_puts + costs.lone_puts + costs.bare_signals, 0);
  }
}

TEST(AcrossHosts, CostsCountGetsAcknowledgementsAndBareSignals) {
  const std::vector hosts{0, 1};
  const auto costs = costs_of(across_hosts(find(Collective::all_gather, "staged").build_on(hosts), hosts));
  EXPECT_EQ(costs.gets, 2);
  EXPECT_EQ(costs.bare_signals, 2);
  const std::vector three{0, 1, 2};
  const auto dealt = costs_of(across_hosts(find(Collective::broadcast, "staged").build_on(three), three));
  EXPECT_EQ(dealt.acknowledged_puts, 2);
}

TEST(AcrossHosts, BuildingRefusesBadHosts) {
  for (const Algorithm& algorithm : catalog()) {
    for (const auto& hosts : {std::vector<int>{}, {0, 2}, {-1, 0}, std::vector<int>(1025)}) {
      EXPECT_THROW(algorithm.build_on(hosts), InvalidArgument) << algorithm.name;
    }
  }
}

}  // namespace
}  // namespace peerloom::algorithms
