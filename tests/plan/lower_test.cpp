#include "plan/lower.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "peerloom/error.hpp"
#include "plan/fold.hpp"
#include "plan/verdicts.hpp"

namespace peerloom::plan {
namespace {

constexpr auto input = Program::input;
constexpr auto output = Program::output;
constexpr auto scratch = Program::scratch;

constexpr LoweringOptions packets{.protocol = Protocol::packets};
constexpr LoweringOptions pipeline{.pipelined = true};
constexpr std::array all_options{LoweringOptions{}, pipeline, packets};

/// Each chunk goes round once to be summed and once more to be shared, through `slots` scratch chunks.
Program ring(int ranks, int slots) {
  Program program("ring", Collective::all_reduce, ranks, ranks);
  std::vector<Chunk> latest;
  latest.reserve(ranks);
  for (int chunk = 0; chunk < ranks; ++chunk) latest.push_back(input(chunk, chunk));
  for (int hop = 1; hop <= 2 * ranks - 2; ++hop) {
    const auto inbox = [&](int chunk) { return scratch((chunk + hop) % ranks, hop % slots); };
    for (int chunk = 0; chunk < ranks; ++chunk) program.copy(latest[chunk], inbox(chunk));
    for (int chunk = 0; chunk < ranks; ++chunk) {
      const int rank = inbox(chunk).rank;
      latest[chunk] = output(rank, chunk);
      if (hop < ranks) {
        program.reduce({inbox(chunk), input(rank, chunk)}, latest[chunk]);
      } else {
        program.copy(inbox(chunk), latest[chunk]);
      }
    }
  }
  return program;
}

/// Sums up a chain of ranks, and copies back down it.
Program chain(int ranks) {
  Program program("chain", Collective::all_reduce, ranks);
  program.copy(input(0, 0), scratch(0, 0));
  for (int rank = 1; rank < ranks; ++rank)
    program.reduce({scratch(rank - 1, 0), input(rank, 0)}, scratch(rank, 0));
  for (int rank = ranks - 1; rank >= 0; --rank) {
    program.copy(scratch(rank, 0), output(rank, 0));
    if (rank > 0) program.copy(scratch(rank, 0), scratch(rank - 1, 0));
  }
  return program;
}

/// A right all-reduce that takes a random route, through few scratch chunks, so that they are reused.
Program random_route(std::mt19937& random, bool visits_peers) {
  const auto pick = [&](int count) { return static_cast<int>(random() % count); };
  const int ranks = 2 + pick(4);
  Program program("random", Collective::all_reduce, ranks, 1 + pick(3));
  const auto move = [&](Chunk& value, Chunk to) {
    const bool pulls = visits_peers || !(is_callers(value.buffer) || is_callers(to.buffer))
                           ? pick(2) == 0
                           : is_callers(to.buffer);
    if (value != to) program.copy(value, to, pulls ? Transfer::pull : Transfer::push);
    value = to;
  };
  std::vector<int> order(ranks);
  std::iota(order.begin(), order.end(), 0);
  for (int part = 0; part < program.split(); ++part) {
    std::ranges::shuffle(order, random);
    Chunk sum = input(order.front(), part);
    for (int i = 1; i < ranks; ++i) {
      move(sum, scratch(pick(ranks), pick(2)));
      const Chunk into = scratch(visits_peers ? pick(ranks) : order[i], pick(2));
      program.reduce({sum, input(order[i], part)}, into);
      sum = into;
    }
    std::ranges::shuffle(order, random);
    for (const int rank : order) {
      Chunk copy = sum;
      move(copy, output(rank, part));
      if (visits_peers && pick(2) == 0) sum = copy;
      if (pick(2) == 0) move(sum, scratch(pick(ranks), pick(2)));
    }
  }
  return program;
}

int count_steps(const Plan& plan, bool (*matches)(const Step&)) {
  int count = 0;
  for (const auto& steps : plan.steps) count += std::ranges::count_if(steps, matches);
  return count;
}

bool is_credit(const Step& step) { return step.distance > 0; }

TEST(Lower, RingsAndChainsVerify) {
  for (const int ranks : {2, 3, 4, 7, 12}) {
    for (const LoweringOptions& options : all_options) {
      for (const int slots : {1, 2, 2 * ranks}) EXPECT_TRUE(is_sound(lower(ring(ranks, slots), options)));
      EXPECT_TRUE(is_sound(lower(chain(ranks), options)));
    }
  }
}

TEST(Lower, RandomRoutesVerify) {
  for (int seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const bool visits_peers = seed % 2 == 0;
    const Program program = random_route(random, visits_peers);
    for (const LoweringOptions& options : all_options) {
      if (visits_peers && options.protocol == Protocol::packets) continue;
      ASSERT_TRUE(is_sound(lower(program, options))) << "seed " << seed;
    }
  }
}

TEST(Lower, RandomRoutesVerifyOnAnyWorkersAndFolded) {
  for (int seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const bool visits_peers = seed % 2 == 0;
    const Program program = random_route(random, visits_peers);
    for (LoweringOptions options : all_options) {
      if (visits_peers && options.protocol == Protocol::packets) continue;
      options.workers = 1 + seed % 3;
      options.reuse_scratch = seed % 5 < 3;
      if (options.protocol == Protocol::signals) options.depth = seed % 7 * (options.pipelined ? 32 : 1);
      const Plan plan = lower(program, options);
      ASSERT_TRUE(is_sound(plan)) << "seed " << seed;
      for (const int workers : {1, 2}) ASSERT_TRUE(is_sound(fold(plan, workers))) << "seed " << seed;
    }
  }
}

TEST(Lower, SharesChunksAmongWorkersThatNeedNoFlagsBetweenThem) {
  const Plan plan = lower(ring(4, 8), {.workers = 2});
  EXPECT_EQ(plan.workers, 2);
  std::array<int, 2> moves{};
  for (const Step& step : plan.steps[1]) {
    moves.at(step.worker) += moves_data(step) ? 1 : 0;
    EXPECT_EQ(std::ranges::count(step.flags, 1, &Flag::peer), 0);
  }
  EXPECT_GE(std::ranges::min(moves), 3);
}

/// Rank 0 sends its input on one worker and overwrites it, in place, on another.
Program pinned_exchange() {
  Program program("p", Collective::all_reduce, 2);
  program.copy(input(0, 0), scratch(1, 0), Transfer::push, 2);
  program.copy(input(1, 0), scratch(0, 0));
  program.reduce({input(0, 0), scratch(0, 0)}, output(0, 0), 0);
  program.reduce({scratch(1, 0), input(1, 0)}, output(1, 0));
  return program;
}

int flags_to_self(const Plan& plan) {
  int count = 0;
  for (const Step& step : plan.steps[0]) count += std::ranges::count(step.flags, 0, &Flag::peer);
  return count;
}

TEST(Lower, KeepsAPinAndOrdersTheWorkers) {
  for (LoweringOptions options : all_options) {
    options.workers = 3;
    const Plan plan = lower(pinned_exchange(), options);
    EXPECT_TRUE(is_sound(plan));
    EXPECT_EQ(std::ranges::find(plan.steps[0], Step::Kind::copy, &Step::kind)->worker, 2);
    EXPECT_EQ(std::ranges::find(plan.steps[0], Step::Kind::reduce, &Step::kind)->worker, 0);
    EXPECT_EQ(flags_to_self(plan), 2);
  }
  EXPECT_THROW(lower(pinned_exchange(), {.workers = 2}), InvalidArgument);
}

TEST(Lower, DoesNotFuseAwayAPin) {
  Program program("p", Collective::all_gather, 2);
  for (const int to : {0, 1}) program.copy(input(0, 0), output(to, 0), Transfer::push, to);
  EXPECT_EQ(count_steps(lower(program, {.workers = 2}), moves_data), 2);
}

TEST(Fold, DropsFlagsThatStayWithinAWorker) {
  const Plan plan = lower(pinned_exchange(), {.workers = 3});
  EXPECT_EQ(fold(plan, 4), plan);
  const Plan folded = fold(plan, 2);
  EXPECT_TRUE(is_sound(folded));
  EXPECT_EQ(folded.workers, 2);
  EXPECT_EQ(flags_to_self(folded), 0);
  EXPECT_THROW(fold(plan, 0), InvalidArgument);
}

TEST(Lower, ReusesScratchWithoutLengtheningTheChainOfWaits) {
  const Plan spread = lower(ring(8, 16));
  const Plan compact = lower(ring(8, 16), {.reuse_scratch = true});
  EXPECT_TRUE(is_sound(compact));
  EXPECT_EQ(spread.scratch_chunks, 15);
  // A rank hears back from the next only once the news has been all the way round.
  EXPECT_EQ(compact.scratch_chunks, 8);
  EXPECT_EQ(verify(compact).longest_wait_chain, verify(spread).longest_wait_chain);
}

TEST(Lower, KeepsToTheDepthAskedFor) {
  for (const int depth : {1, 2, 5, 20}) {
    const Plan plan = lower(pinned_exchange(), {.workers = 3, .depth = depth});
    EXPECT_TRUE(is_sound(plan));
    EXPECT_EQ(plan.depth, depth);
    EXPECT_GT(count_steps(plan, is_credit), 0);
  }
  EXPECT_EQ(count_steps(lower(ring(4, 8), {.depth = 5}), is_credit), 0);
  EXPECT_THROW(lower(chain(4), {.pipelined = true, .depth = 1}), InvalidArgument);
}

TEST(Lower, RefusesOptionsOutOfRange) {
  for (const int value : {-1, 1 << 30}) {
    EXPECT_THROW(lower(chain(2), {.workers = value}), InvalidArgument);
    EXPECT_THROW(lower(chain(2), {.depth = value}), InvalidArgument);
  }
  EXPECT_THROW(lower(chain(2), {.protocol = Protocol::packets, .depth = 2}), InvalidArgument);
  EXPECT_THROW(lower(chain(1024)), InvalidArgument);
}

TEST(Lower, ReportTellsOrderRoundingsAndTraffic) {
  const Report of_ring = verify(lower(ring(4, 2)));
  EXPECT_FALSE(of_ring.rank_order);
  EXPECT_EQ(of_ring.roundings, 3);
  EXPECT_EQ(of_ring.chunks_sent, (std::vector{6, 6, 6, 6}));

  const Report of_chain = verify(lower(chain(4)));
  EXPECT_TRUE(of_chain.rank_order);
  EXPECT_EQ(of_chain.roundings, 3);
  EXPECT_EQ(of_chain.chunks_sent, (std::vector{1, 2, 2, 1}));
}

TEST(Lower, FusesAReduceWithItsSendAndDropsTheScratchBetween) {
  Program program("p", Collective::all_reduce, 2);
  program.reduce({input(0, 0), input(1, 0)}, scratch(0, 0));
  for (const int rank : {0, 1}) program.copy(scratch(0, 0), output(rank, 0));
  const Plan plan = lower(program);
  EXPECT_EQ(count_steps(plan, moves_data), 1);
  EXPECT_EQ(plan.steps[0][0].destinations, (std::vector{output(1, 0), output(0, 0)}));
  EXPECT_EQ(plan.scratch_chunks, 0);
}

TEST(Lower, SendsGoOutBeforeLocalWork) {
  Program program("p", Collective::all_gather, 2, 2);
  program.copy(input(0, 0), output(0, 0));
  program.copy(input(0, 1), output(1, 1));
  const std::vector<Step> steps = lower(program).steps[0];
  ASSERT_EQ(steps.size(), 3);
  EXPECT_EQ(steps[0].destinations.front(), output(1, 1));
  EXPECT_EQ(steps[1].kind, Step::Kind::signal);
}

TEST(Lower, LeavesOutASignalThatOthersImply) {
  Program program("p", Collective::all_reduce, 3);
  program.copy(input(0, 0), scratch(0, 0));
  program.reduce({scratch(0, 0), input(1, 0)}, scratch(1, 0));
  program.copy(scratch(0, 0), scratch(2, 0));
  program.reduce({scratch(1, 0), scratch(2, 0)}, output(2, 0));
  // Rank 2 hears of rank 0's push through rank 1.
  const Plan plan = lower(program);
  const auto wait = std::ranges::find(plan.steps[2], Step::Kind::wait, &Step::kind);
  ASSERT_NE(wait, plan.steps[2].end());
  EXPECT_EQ(wait->flags, (std::vector<Flag>{{1, 0}}));
}

TEST(Lower, AddsCreditsOnlyWhereNothingComesBack) {
  Program one_way("p", Collective::all_gather, 2);
  for (const int rank : {0, 1}) one_way.copy(input(rank, 0), output(rank, rank));
  one_way.copy(input(0, 0), scratch(1, 0));
  one_way.copy(scratch(1, 0), output(1, 0));
  EXPECT_EQ(count_steps(lower(one_way), is_credit), 2);
  EXPECT_EQ(count_steps(lower(one_way, pipeline), is_credit), 2);
  EXPECT_EQ(count_steps(lower(chain(4)), is_credit), 0);
}

TEST(Lower, RefusesPacketsWhereTheyCannotOrder) {
  Program direct("p", Collective::all_gather, 2);
  direct.copy(input(0, 0), output(1, 0));
  EXPECT_THROW(lower(direct, packets), InvalidArgument);
  EXPECT_THROW(lower(chain(2), {.protocol = Protocol::packets, .pipelined = true}), InvalidArgument);
}

}  // namespace
}  // namespace peerloom::plan
