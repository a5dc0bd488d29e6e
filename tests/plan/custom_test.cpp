// Collectives that a plan defines for itself.

#include <gmock/gmock.h>

#include "peerloom/error.hpp"
#include "plan/collective.hpp"
#include "plan/lower.hpp"
#include "plan/verdicts.hpp"

namespace peerloom::plan {
namespace {

using Kind = Finding::Kind;

constexpr auto input = Program::input;
constexpr auto output = Program::output;
constexpr int ranks = 3;

CustomCollective all_to_all() {
  CustomCollective collective{.name = "all_to_all", .input_blocks = ranks, .output_blocks = ranks};
  for (int rank = 0; rank < ranks; ++rank) {
    collective.in_place.push_back({0, 1, 2});
    collective.result.push_back({{input(0, rank)}, {input(1, rank)}, {input(2, rank)}});
  }
  return collective;
}

Program staged_all_to_all() {
  Program program("staged", all_to_all(), ranks);
  std::vector<std::pair<Chunk, Chunk>> arrivals;
  for (int from = 0; from < ranks; ++from) {
    for (int to = 0; to < ranks; ++to)
      arrivals.emplace_back(program.send(input(from, to), to), output(to, from));
  }
  for (const auto& [from, to] : arrivals) program.copy(from, to);
  return program;
}

void push_all_to_all(Program& program) {
  for (int from = 0; from < ranks; ++from) {
    for (int to = 0; to < ranks; ++to) program.copy(input(from, to), output(to, from));
  }
}

/// Rank 0 gets the sum of both blocks of rank 1, and nothing is required of the others.
Plan sum_of_blocks(const std::vector<Chunk>& terms) {
  Program program("p", {.input_blocks = 2, .result = {{{input(1, 1), input(1, 0)}}, {{}}, {{}}}}, ranks);
  program.copy(program.reduce_at(0, terms), output(0, 0));
  return lower(program);
}

template <class Change>
Plan changed(Change change) {
  Plan plan = lower(staged_all_to_all());
  change(*plan.custom);
  return plan;
}

TEST(Custom, LowersWithAnyOptions) {
  for (const LoweringOptions& options : {LoweringOptions{},
                                         {.protocol = Protocol::packets},
                                         {.pipelined = true},
                                         {.protocol = Protocol::packets, .workers = 2},
                                         {.workers = 3, .reuse_scratch = true}}) {
    const Plan plan = lower(staged_all_to_all(), options);
    EXPECT_TRUE(is_sound(plan));
    EXPECT_EQ(collective_name(plan), "all_to_all");
    EXPECT_EQ(verify(plan).between_ranks.messages, ranks - 1);
  }
}

TEST(Custom, ItsInPlaceRuleBindsProgramAndVerifier) {
  Program overlaid("direct", all_to_all(), ranks);
  EXPECT_THROW(push_all_to_all(overlaid), InvalidArgument);

  CustomCollective apart = all_to_all();
  apart.in_place.clear();
  Program program("direct", apart, ranks);
  push_all_to_all(program);
  Plan plan = lower(program);
  EXPECT_TRUE(is_sound(plan));
  plan.modes = Modes::in_place;
  EXPECT_TRUE(is_refused(plan, Kind::malformed, "no rule"));
  plan.custom = all_to_all();
  EXPECT_TRUE(is_refused(plan, Kind::race, "in a call in place"));
}

TEST(Custom, AFindingNamesTheContributionAtFault) {
  const auto refuses = [](const std::vector<Chunk>& terms, std::string_view words) {
    return is_refused(sum_of_blocks(terms), Kind::wrong_result, words);
  };
  EXPECT_TRUE(is_sound(sum_of_blocks({input(1, 0), input(1, 1)})));
  EXPECT_TRUE(refuses({input(1, 0)}, "lacks input[1] of rank 1"));
  EXPECT_TRUE(refuses({input(1, 0), input(1, 1), input(1, 0)}, "counts input[0] of rank 1 twice"));
  EXPECT_TRUE(
      refuses({input(1, 0), input(1, 1), input(2, 0)}, "holds input[0] of rank 2, which it should not"));
  EXPECT_TRUE(refuses({input(1, 0), input(0, 1)}, "holds input[1] of rank 0 instead of input[1] of rank 1"));
}

TEST(Custom, WithNoResultGetsEveryOtherCheck) {
  Plan plan = sum_of_blocks({input(1, 0), input(1, 0)});
  plan.custom->result.clear();
  EXPECT_TRUE(is_sound(plan));
  for (auto& steps : plan.steps) std::erase_if(steps, [](const Step& step) { return !moves_data(step); });
  EXPECT_TRUE(is_refused(plan, Kind::race));
}

TEST(Custom, ADefinitionThatMakesNoSenseIsMalformed) {
  const auto refuses = [](void (*change)(CustomCollective&), std::string_view words) {
    return is_refused(changed(change), Kind::malformed, words);
  };
  using C = CustomCollective;
  EXPECT_TRUE(refuses([](C& c) { c.input_blocks = 0; }, "input blocks must be"));
  EXPECT_TRUE(refuses([](C& c) { c.output_blocks = 1 << 30; }, "output blocks must be"));
  EXPECT_TRUE(refuses([](C& c) { c.in_place.pop_back(); }, "in-place rule must cover"));
  EXPECT_TRUE(refuses([](C& c) { c.in_place[1][0] = 1; }, "two output chunks lie over input[1] of rank 1"));
  EXPECT_TRUE(refuses([](C& c) { c.in_place[1][0] = -1; }, "no input chunk"));
  EXPECT_TRUE(refuses([](C& c) { c.result[2].pop_back(); }, "result must cover"));
  EXPECT_TRUE(refuses([](C& c) { c.result[2][0] = {output(0, 0)}; }, "no input chunk"));
  EXPECT_TRUE(refuses([](C& c) { c.result[2][0] = {input(0, 0), input(0, 0)}; }, "twice"));
  EXPECT_THAT(
      [] {
        Program("p", {.result = {{{input(0, 1)}, {}}}}, 1, 2);
      },
      testing::ThrowsMessage<InvalidArgument>(testing::HasSubstr("may differ in length")));
}

}  // namespace
}  // namespace peerloom::plan
