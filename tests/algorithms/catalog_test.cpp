#include "algorithms/catalog.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <tuple>

#include "algorithms/families.hpp"
#include "peerloom/error.hpp"
#include "plan/origins.hpp"
#include "plan/staging.hpp"
#include "plan/verdicts.hpp"

namespace peerloom::algorithms {
namespace {

using plan::Buffer;
using plan::Chunk;
using plan::Plan;
using plan::Step;

/// One number of a step, for each rank. A rank that is exempt has none.
using Column = std::vector<std::optional<int>>;

/// Whether the numbers are b + a * ((rank + c) % ranks).
bool is_rotation(const Column& column) {
  const int ranks = static_cast<int>(column.size());
  for (int c = 0; c < ranks; ++c) {
    std::optional<std::pair<int, int>> first;
    std::optional<int> a;
    bool fits = true;
    for (int x = 0; x < ranks && fits; ++x) {
      const std::optional<int> y = column[(x - c + ranks) % ranks];
      if (!y) continue;
      if (!first) {
        first = {x, *y};
        continue;
      }
      if (!a) a = (*y - first->second) / (x - first->first);
      fits = *y == first->second + *a * (x - first->first);
    }
    if (fits) return true;
  }
  return false;
}

auto shape_of(const Step& step) {
  return std::tuple(step.kind, step.worker, step.stage, step.completes, step.distance, step.sources.size(),
                    step.destinations.size(), step.flags.size());
}

/// Whether one kernel source can serve all ranks for this step.
bool is_uniform(const Plan& plan, std::size_t index) {
  std::vector<Column> columns;
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    const Step& step = plan.steps[rank][index];
    if (shape_of(step) != shape_of(plan.steps[0][index])) return false;
    std::size_t next = 0;
    const auto add = [&](std::initializer_list<int> numbers, bool exempt = false) {
      for (const int number : numbers) {
        if (rank == 0) columns.emplace_back(plan.ranks());
        if (!exempt) columns[next][rank] = number;
        ++next;
      }
    };
    for (int i = 0; i < std::ssize(step.sources); ++i) {
      const Chunk& chunk = step.sources[i];
      const bool own_input =
          step.kind == Step::Kind::reduce && i == rank && chunk.rank == rank && chunk.buffer == Buffer::input;
      add({chunk.rank, static_cast<int>(chunk.buffer), chunk.index}, own_input);
    }
    for (const Chunk& chunk : step.destinations)
      add({chunk.rank, static_cast<int>(chunk.buffer), chunk.index});
    for (const plan::Flag& flag : step.flags) add({flag.peer, flag.index});
    add({step.extent.rank, step.extent.index});
  }
  return std::ranges::all_of(columns, is_rotation);
}

plan::Exposure exposure_of_any_rank(const Plan& plan) {
  plan::Exposure any;
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    const auto [input, output] = exposure(plan, rank);
    any = {any.input || input, any.output || output};
  }
  return any;
}

class BuiltIn : public testing::TestWithParam<Algorithm> {
 protected:
  static const Algorithm& algorithm() { return GetParam(); }
};

class Exchange : public BuiltIn {};
class Rooted : public BuiltIn {};
class Relay : public BuiltIn {};

TEST_P(Exchange, IsSoundInRankOrderAndFrugalForEveryRankCount) {
  const bool two_shot = algorithm().name.starts_with("two_shot");
  for (int ranks = 1; ranks <= max_ranks; ++ranks) {
    SCOPED_TRACE(ranks);
    const Plan plan = algorithm().build(ranks);
    const plan::Report report = verify(plan);
    ASSERT_TRUE(report.sound()) << failure_with(report).message();
    EXPECT_TRUE(report.rank_order);
    EXPECT_EQ(report.roundings, reduces(plan.collective) ? 1 : 0);
    // Two shots send 2(n-1)/n of a block, and the rest n-1 blocks. Only a one-shot all-reduce could send
    // less.
    EXPECT_EQ(plan.split, two_shot ? ranks : 1);
    EXPECT_THAT(report.chunks_sent, testing::Each((two_shot ? 2 : 1) * (ranks - 1)));
    EXPECT_LE(plan.scratch_chunks, plan.name == "two_shot_shared" ? ranks : ranks - 1);
    EXPECT_LE(plan.packet_chunks + plan.flags, (two_shot ? 2 : 1) * (ranks - 1));
  }
}

TEST_P(Exchange, RanksDifferOnlyByRotations) {
  for (const int ranks : {2, 3, 4, 5, 6, 7, 8, 13, 64}) {
    const Plan plan = algorithm().build(ranks);
    for (const auto& steps : plan.steps) ASSERT_EQ(steps.size(), plan.steps[0].size());
    for (std::size_t index = 0; index < plan.steps[0].size(); ++index) {
      ASSERT_TRUE(is_uniform(plan, index)) << ranks << " ranks, step " << index;
    }
  }
}

TEST_P(BuiltIn, IsWhatItsEntrySays) {
  const Plan plan = algorithm().build(4);
  EXPECT_EQ(plan.name, algorithm().name);
  EXPECT_EQ(plan.collective, algorithm().collective);
  EXPECT_EQ(plan.modes, algorithm().in_place ? Modes::both : Modes::out_of_place);
  for (const int ranks : {2, 3, 7}) {
    EXPECT_EQ(exposure_of_any_rank(algorithm().build(ranks, 1)), algorithm().exposes) << ranks;
  }
  EXPECT_EQ(algorithm().needs_symmetric, algorithm().exposes != plan::Exposure{});
  EXPECT_EQ(algorithm().build(4, 3).root, is_rooted(plan.collective) ? 3 : 0);
  EXPECT_EQ(algorithm().build_on_hosts(5, 2).hosts, (std::vector{0, 0, 1, 1, 2}));
  const plan::Report report = verify(algorithm().build_on_hosts(7, 3));
  EXPECT_EQ(report.rank_order && report.roundings <= 1, algorithm().rank_order);
}

TEST_P(BuiltIn, CanBeStagedFromEitherMode) {
  for (const int ranks : {1, 2, 3, 8, 21}) {
    for (const Modes modes : {Modes::both, Modes::in_place, Modes::out_of_place}) {
      if (!algorithm().in_place && modes != Modes::out_of_place) continue;
      Plan plan = algorithm().build_on_hosts(ranks, 4, ranks / 2);
      plan.modes = modes;
      ASSERT_TRUE(stages_well(plan)) << ranks << " ranks, " << name_of(modes);
      EXPECT_EQ(verify(staged(plan)).between_ranks.chunks, verify(plan).between_ranks.chunks);
      if (modes == Modes::both && !algorithm().needs_symmetric) {
        EXPECT_TRUE(staged(plan) == plan);
      }
    }
  }
}

TEST_P(BuiltIn, ReducesEachRanksInputEquallyOften) {
  for (const int ranks : {1, 2, 7}) {
    const Plan plan = algorithm().build_on_hosts(ranks, 3, ranks - 1);
    std::vector<int> counts(ranks);
    for (const auto& steps : origins(plan)) {
      for (const auto& sources : steps) {
        for (int rank = 0; rank < ranks; ++rank) counts[rank] += std::ranges::count(sources, rank);
      }
    }
    // In a one-shot all-reduce, every rank reduces everything.
    const bool all_do = plan.collective == Collective::all_reduce && plan.name.starts_with("one_shot");
    EXPECT_THAT(counts,
                testing::Each(reduces(plan.collective) ? input_chunks(plan) * (all_do ? ranks : 1) : 0));
  }
}

TEST_P(Exchange, SynchronisesAsItsNameSays) {
  const Plan plan = algorithm().build(4);
  EXPECT_EQ(plan.flags == 0, plan.name.ends_with("packets"));
  for (const Step& step : plan.steps[0]) {
    EXPECT_EQ(step.distance, 0);
    if (step.kind == Step::Kind::wait) {
      EXPECT_EQ(step.stage > 0,
                plan.name.ends_with("staged") || plan.name == "pushed" || plan.name == "two_shot_shared");
    }
  }
}

TEST_P(Rooted, IsSoundInRankOrderAndFrugalForEveryRankCount) {
  const Collective collective = algorithm().collective;
  const bool two_shot = !algorithm().name.starts_with("one_shot") &&
                        (collective == Collective::broadcast || collective == Collective::reduce);
  for (int ranks = 1; ranks <= max_ranks; ++ranks) {
    for (const int root : std::set{0, ranks / 2, ranks - 1}) {
      SCOPED_TRACE(testing::Message() << ranks << " ranks, root " << root);
      const Plan plan = algorithm().build(ranks, root);
      const plan::Report report = verify(plan);
      ASSERT_TRUE(report.sound()) << failure_with(report).message();
      EXPECT_TRUE(report.rank_order);
      EXPECT_EQ(report.roundings, reduces(collective) ? 1 : 0);
      EXPECT_LE(plan.scratch_chunks + plan.packet_chunks, ranks - 1);
      // With two shots no rank sends more than a message, and with one only the root may.
      for (int rank = 0; rank < ranks; ++rank) {
        const bool serves_all = !two_shot && rank == root && only_root_has_input(collective);
        EXPECT_LE(report.chunks_sent[rank], serves_all ? ranks - 1 : plan.split);
      }
    }
  }
}

TEST_P(Relay, IsSoundAndMovesTheLeastForEveryRankCount) {
  for (int ranks = 1; ranks <= max_ranks; ++ranks) {
    SCOPED_TRACE(ranks);
    const Plan plan = algorithm().build(ranks, ranks * 7 / 8 % 5);
    const plan::Report report = verify(plan);
    ASSERT_TRUE(report.sound()) << failure_with(report).message();
    EXPECT_EQ(report.between_ranks.messages,
              (plan.collective == Collective::all_reduce ? 2 : 1) * (ranks - 1));
    EXPECT_EQ(report.between_hosts.chunks, 0);
    // The CPU executor's room.
    EXPECT_LE(plan.flags, 512);
  }
}

std::string name_of_case(const testing::TestParamInfo<Algorithm>& test) {
  return std::string(name_of(test.param.collective)) + "_" + std::string(test.param.name);
}

INSTANTIATE_TEST_SUITE_P(Catalog, BuiltIn, testing::ValuesIn(catalog().begin(), catalog().end()),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Catalog, Exchange, testing::ValuesIn(algorithms_where(is_exchange)), name_of_case);
INSTANTIATE_TEST_SUITE_P(Catalog, Rooted, testing::ValuesIn(algorithms_where(is_rooted_default)),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Catalog, Relay, testing::ValuesIn(algorithms_where(std::not_fn(is_default))),
                         name_of_case);

TEST(Catalog, HierarchicalAlgorithmsCrossHostsAsIfEachWereOneRank) {
  for (const Collective collective :
       {Collective::all_reduce, Collective::all_gather, Collective::reduce_scatter}) {
    for (int ranks = 1; ranks <= max_ranks; ++ranks) {
      for (const int per_host : {1 + ranks % 7, 8}) {
        const plan::Report report = verify(find(collective, "hierarchical").build_on_hosts(ranks, per_host));
        ASSERT_TRUE(report.sound()) << ranks << " by " << per_host << failure_with(report).message();
        const int other_hosts = (ranks - 1) / per_host;
        EXPECT_EQ(report.between_hosts.messages,
                  (collective == Collective::all_reduce ? 2 : 1) * other_hosts);
      }
    }
  }
}

TEST(Catalog, ChainsOfWaitsAreAsLongAsTheTextbookSays) {
  const auto chain = [](std::string_view name) {
    return verify(find(Collective::all_reduce, name).build_on_hosts(16, 4)).longest_wait_chain;
  };
  EXPECT_EQ(chain("one_shot_packets"), 1);
  EXPECT_EQ(chain("two_shot_staged"), 2);
  EXPECT_EQ(chain("hierarchical"), 4);
  EXPECT_EQ(chain("halving_doubling"), 8);
  EXPECT_EQ(chain("tree"), 8);
  EXPECT_EQ(chain("ring"), 30);
}

TEST(Catalog, RefusesALayoutOutOfRange) {
  for (const Algorithm& algorithm : catalog()) {
    EXPECT_THROW(algorithm.build_on_hosts(4, 0), InvalidArgument) << algorithm.name;
    for (const int ranks : {-1, 0, 1025})
      EXPECT_THROW(algorithm.build(ranks), InvalidArgument) << algorithm.name;
    if (!is_rooted(algorithm.collective)) continue;
    for (const int root : {-1, 4}) EXPECT_THROW(algorithm.build(4, root), InvalidArgument) << algorithm.name;
  }
}

TEST(Catalog, FindsByCollectiveAndNameOrListsTheChoices) {
  EXPECT_EQ(find(Collective::reduce_scatter, "Direct").collective, Collective::reduce_scatter);
  EXPECT_THAT(
      [] { find(Collective::all_gather, "two_shot_direct"); },
      testing::ThrowsMessage<InvalidArgument>(testing::HasSubstr("one_shot_packets, direct, staged")));
}

}  // namespace
}  // namespace peerloom::algorithms
