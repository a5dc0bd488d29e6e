// Programs and plans as a user sees them. None of this needs a group.

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <utility>

#include "peerloom/error.hpp"
#include "peerloom/program.hpp"

namespace peerloom {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

template <class Misuse>
std::string refusal(Misuse misuse) {
  try {
    static_cast<void>(misuse());
  } catch (const InvalidArgument& error) {
    return error.what();
  }
  return "accepted";
}

Program chain(std::string name, int ranks, const ProgramOptions& options = {}) {
  Program program(std::move(name), Collective::broadcast, ranks, options);
  for (int index = 0; index < options.split; ++index) {
    Chunk value = program.input(options.root, index);
    program.copy(value, program.output(options.root, index));
    for (const int rank : program.peers_of(options.root)) {
      value = program.send(value, rank);
      program.copy(value, program.output(rank, index));
    }
  }
  return program;
}

/// Rank r gets the sum of the inputs of ranks 0 to r.
Program prefix_sum(int ranks, bool in_place) {
  Program program("prefix_sum", {.in_place = in_place}, ranks);
  std::vector<Chunk> terms;
  for (int rank = 0; rank < ranks; ++rank) {
    terms.push_back(program.input(rank));
    program.require(program.output(rank), terms);
    program.reduce(terms, program.output(rank));
  }
  return program;
}

TEST(Language, OneProgramLowersWithAnyOptions) {
  const Program program = chain("chain", 4, {.split = 2, .root = 2, .hosts = {0, 0, 1, 1}});
  EXPECT_THAT(program.ranks_by_host(), ElementsAre(ElementsAre(0, 1), ElementsAre(2, 3)));
  for (const LoweringOptions& options : {LoweringOptions{},
                                         {.protocol = Protocol::packets},
                                         {.pipelined = true, .workers = 2, .depth = 3},
                                         {.reuse_scratch = true, .threads = 1024, .replicas = 4}}) {
    const Plan plan = program.lower(options);
    EXPECT_EQ(plan.collective(), Collective::broadcast);
    EXPECT_THAT((std::vector{plan.ranks(), plan.root(), plan.workers()}), ElementsAre(4, 2, options.workers));
    const Report report = plan.verify();
    ASSERT_TRUE(report.sound()) << plan.listing();
    EXPECT_EQ(report.between_ranks.messages, 3);
    EXPECT_EQ(report.between_hosts.messages, 1);
    EXPECT_EQ(report.longest_wait_chain, 3);
    EXPECT_EQ(plan.fold(1).workers(), 1);
    EXPECT_TRUE(plan.fold(1).verify().sound());
  }
}

TEST(Language, ATemporaryIsNeverASlotToo) {
  Program program("mixed", Collective::all_reduce, 3);
  const Chunk slot = program.slot(0, 1);
  EXPECT_NE(program.temporary(0), slot);
  EXPECT_EQ(program.slot(0, 1), slot);
  EXPECT_THROW(program.slot(0, 2), InvalidArgument);
}

TEST(Language, AWrongProgramGetsAFindingAndNoFold) {
  Program program("half", Collective::all_reduce, 2);
  for (const int rank : {0, 1}) program.copy(program.input(rank), program.output(rank));
  const Plan plan = program.lower();
  const Report report = plan.verify();
  ASSERT_FALSE(report.sound());
  EXPECT_EQ(report.findings[0].kind, Finding::Kind::wrong_result);
  EXPECT_THAT(plan.listing(), HasSubstr("lacks the input of rank 1"));
  EXPECT_THAT(plan.svg(), HasSubstr("wrong_result"));
  EXPECT_THAT(refusal([&] { return plan.fold(1); }), HasSubstr("not sound: wrong_result"));
}

TEST(Language, ACustomCollectiveIsHeldToWhatItRequires) {
  const Plan plan = prefix_sum(3, false).lower();
  EXPECT_TRUE(plan.verify().sound());
  EXPECT_EQ(plan.collective(), std::nullopt);
  EXPECT_EQ(plan.modes(), Modes::out_of_place);
  EXPECT_THAT(refusal([] { return prefix_sum(3, true); }), HasSubstr("after a call in place"));

  Program shift("shift", {.input_blocks = 2, .in_place = true}, 2);
  shift.copy(shift.send(shift.input(0, 1), 1), shift.output(1));
  EXPECT_THAT(refusal([&] { return shift.lower(); }), HasSubstr("must require() its result"));
  shift.require(shift.output(1), {shift.input(0, 1)});
  EXPECT_TRUE(shift.lower().verify().sound());
  EXPECT_EQ(shift.lower().modes(), Modes::both);
  shift.require(shift.output(0), {shift.input(1, 1)});
  EXPECT_THAT(shift.lower().listing(), HasSubstr("no step writes output[0] of rank 0"));
}

TEST(Language, ABadRequirementIsRefusedAndLeavesNoTrace) {
  Program program("p", CustomCollective{}, 2, {.split = 2});
  const Chunk in = program.input(0);
  const auto requiring = [&](Chunk output, const std::vector<Chunk>& inputs) {
    return refusal([&] { program.require(output, inputs); });
  };
  EXPECT_THAT(requiring(in, {in}), HasSubstr("is no output"));
  EXPECT_THAT(requiring(program.output(1), {}), HasSubstr("no input"));
  EXPECT_THAT(requiring(program.output(1), {in, in}), HasSubstr("twice"));
  EXPECT_THAT(requiring(program.output(1), {program.scratch(0)}), HasSubstr("no input chunk"));
  EXPECT_THAT(requiring(program.output(1, 1), {in}), HasSubstr("may differ in length"));
  EXPECT_THAT(refusal([&] { return program.lower(); }), HasSubstr("must require()"));
  EXPECT_EQ(requiring(program.output(1), {in}), "accepted");
  EXPECT_THAT(requiring(program.output(1), {in}), HasSubstr("required twice"));
  EXPECT_THAT(refusal([&] { chain("p", 2).require(program.output(1), {in}); }), HasSubstr("fixed already"));
}

TEST(Language, MisuseIsNamed) {
  Program program = chain("p", 3, {.root = 1});
  EXPECT_THAT(refusal([&] { return program.input(0); }), HasSubstr("only the root, rank 1, has one"));
  EXPECT_THAT(refusal([&] { return program.output(0, 1); }), HasSubstr("its chunks are 0 to 0"));
  EXPECT_THAT(refusal([&] { return program.peers_of(3); }), HasSubstr("ranks are 0 to 2"));
  EXPECT_THAT(refusal([&] { return program.lower({.threads = 1025}); }), HasSubstr("0 to 1024 threads"));
  EXPECT_THAT(refusal([&] { return program.lower({.replicas = -1}); }), HasSubstr("0 to 1024 replicas"));
  program.copy(program.output(0), program.scratch(1, 5), Transfer::pull, 2);
  EXPECT_THAT(refusal([&] { return program.lower(); }), HasSubstr("to worker 2"));
  EXPECT_THAT(refusal([] { return chain("p", 3, {.root = 3}); }), HasSubstr("root must be 0 to 2"));
  EXPECT_THAT(refusal([] { return chain("p", 3, {.hosts = {0}}); }), HasSubstr("hosts for 1"));
  EXPECT_THAT(refusal([] { return Program("p", Collective::all_reduce, 2, {.root = 1}); }),
              HasSubstr("its collective has none"));
  EXPECT_THAT(refusal([] { return Program("p", CustomCollective{}, 2, {.modes = Modes::in_place}); }),
              HasSubstr("no rule for them"));
  const Program taken = std::move(program);
  // NOLINTNEXTLINE(bugprone-use-after-move): the misuse under test
  EXPECT_THAT(refusal([&] { return program.ranks(); }), HasSubstr("moved from"));
}

TEST(Language, OnlyAProgramThatIsOutOfPlaceMayReadAnInputUnderAWrittenOutput) {
  const auto both_reduce_all = [](Modes modes) {
    Program program("p", Collective::all_reduce, 2, {.modes = modes});
    for (const int rank : {0, 1})
      program.reduce_in_rank_order([&](int from) { return program.input(from); }, program.output(rank));
    return program.lower();
  };
  EXPECT_TRUE(both_reduce_all(Modes::out_of_place).verify().sound());
  EXPECT_THAT(refusal([&] { return both_reduce_all(Modes::both); }), HasSubstr("state Modes::out_of_place"));
}

TEST(Language, APlanComesBackFromItsFile) {
  const Plan plan = chain("chain", 3, {.root = 2}).lower({.threads = 96, .replicas = 5});
  const std::string path = testing::TempDir() + "peerloom-plan-" + std::to_string(::getpid());
  plan.save(path);
  const Plan loaded = Plan::from_file(path);
  std::filesystem::remove(path);
  EXPECT_EQ(loaded.to_json(), plan.to_json());
  EXPECT_THAT(loaded.listing(),
              testing::AllOf(HasSubstr("root 2"), HasSubstr("96 threads"), HasSubstr("5 replicas")));
  EXPECT_THAT(refusal([&] { return Plan::from_file(path); }), HasSubstr(path));
  EXPECT_THAT(refusal([&] { return Plan::from_json(plan.to_json().substr(0, 99)); }), HasSubstr("cut off"));
}

TEST(Language, AFaultOfAnImportedPlanIsNotLostOnTheWay) {
  const Plan plan =
      Plan::from_json(R"({"name": "x", "collective": "test", "protocol": "Simple", "inplace": false,
    "gpus": [{"id": 0, "input_chunks": 1, "output_chunks": 1, "scratch_chunks": 0, "semaphores": [{"init_value": 0}],
      "threadblocks": [{"id": 0, "ops": [{"name": "sem_release", "semaphore_ids": [0]}]}]}]})");
  EXPECT_FALSE(plan.renamed("y").verify().sound());
  EXPECT_THAT(refusal([&] { return plan.to_json(); }), HasSubstr("not sound: unbalanced"));
}

TEST(Language, ABuiltInPlanIsFoundByName) {
  const Plan plan = Plan::built_in(Collective::reduce, "Tree", 4, {.root = 3, .ranks_per_host = 2});
  EXPECT_EQ(plan.name(), "tree");
  EXPECT_EQ(plan.root(), 3);
  EXPECT_GT(plan.verify().between_hosts.chunks, 0);
  EXPECT_EQ(plan.renamed("mine").name(), "mine");
  EXPECT_THAT(refusal([] { return Plan::built_in(Collective::gather, "tree", 4); }), HasSubstr("staged"));
  EXPECT_THAT(refusal([] { return Plan::built_in(Collective::all_reduce, "tree", 4, {.root = 1}); }),
              HasSubstr("has no root"));
}

TEST(Language, ANameIsOnlyText) {
  const std::string name = std::string("\x1b[2J\n\0\"'*/</text><script>", 25) + std::string(1 << 20, 'x');
  const Plan plan = chain(name, 2).lower();
  EXPECT_EQ(Plan::from_json(plan.to_json()).name(), name);
  for (const std::string& text : {plan.listing(), plan.svg(), refusal([&] { return chain(name, 0); })}) {
    EXPECT_LT(text.size(), 10000);
    EXPECT_EQ(text.find_first_of(std::string("\x1b\0", 2)), std::string::npos);
  }
  EXPECT_THAT(plan.svg(), Not(HasSubstr("<script")));
  EXPECT_EQ(Plan::from_json(plan.renamed("\xff").to_json()).name(), "\xef\xbf\xbd");
}

}  // namespace
}  // namespace peerloom
