#include "plan/program.hpp"

#include <gmock/gmock.h>

#include "peerloom/error.hpp"

namespace peerloom::plan {
namespace {

constexpr auto input = Program::input;
constexpr auto output = Program::output;
constexpr auto scratch = Program::scratch;

template <class Misuse>
std::string refusal(Collective collective, Misuse misuse) {
  Program program("mine", collective, 2, 2);
  try {
    misuse(program);
  } catch (const InvalidArgument& error) {
    return error.what();
  }
  return "accepted";
}

std::string copy_refusal(Chunk from, Chunk to) {
  return refusal(Collective::all_reduce, [&](Program& program) { program.copy(from, to); });
}

std::string reduce_refusal(const std::vector<Chunk>& sources,
                           Collective collective = Collective::all_reduce) {
  return refusal(collective, [&](Program& program) { program.reduce(sources, output(0, 0)); });
}

using testing::HasSubstr;

TEST(Program, RefusesBadSizes) {
  EXPECT_THROW(Program("p", Collective::all_reduce, 0), InvalidArgument);
  EXPECT_THROW(Program("p", Collective::all_reduce, 1 << 30), InvalidArgument);
  EXPECT_THROW(Program("p", Collective::all_reduce, 2, 0), InvalidArgument);
  EXPECT_THROW(Program("p", Collective::all_gather, 64, 1 << 30), InvalidArgument);
  EXPECT_THROW(Program("p", Collective::all_reduce, 2).slot(1, 1), InvalidArgument);
}

TEST(Program, NamesTheCauseOfABadCopy) {
  EXPECT_THAT(copy_refusal(input(2, 0), output(0, 0)), HasSubstr("ranks are 0 to 1"));
  EXPECT_THAT(copy_refusal(input(0, 0), output(0, 2)), HasSubstr("there is no output[2] of rank 0"));
  EXPECT_THAT(copy_refusal(input(0, 0), scratch(0, -1)), HasSubstr("there is no scratch[-1]"));
  EXPECT_THAT(copy_refusal(input(0, 0), {1, Buffer::packets, 0}), HasSubstr("lower with packets"));
  EXPECT_THAT(copy_refusal(scratch(0, 0), output(0, 0)), HasSubstr("before anything is written"));
  EXPECT_THAT(copy_refusal(input(0, 0), input(1, 0)), HasSubstr("read-only"));
  EXPECT_THAT(copy_refusal(input(0, 0), input(0, 0)), HasSubstr("to itself"));
  EXPECT_THAT(copy_refusal(input(0, 0), output(0, 1)), HasSubstr("may differ in length"));
}

TEST(Program, NamesTheCauseOfABadReduce) {
  EXPECT_THAT(reduce_refusal({}), HasSubstr("no source"));
  EXPECT_THAT(reduce_refusal({input(0, 0), input(1, 1)}), HasSubstr("mixes input chunk 0"));
  EXPECT_THAT(reduce_refusal({input(0, 0), input(1, 0), input(1, 0)}), HasSubstr("twice"));
  EXPECT_THAT(reduce_refusal({input(0, 0)}, Collective::all_gather), HasSubstr("no operation"));
}

TEST(Program, RefusesWhatWouldBeWrongInPlace) {
  const auto both_reduce_all = [](Program& program) {
    for (const int rank : {0, 1}) program.reduce({input(0, 0), input(1, 0)}, output(rank, 0));
  };
  EXPECT_THAT(refusal(Collective::all_reduce, both_reduce_all),
              HasSubstr("input[0] of rank 0 is read after a call in place"));
}

TEST(Program, CompletesOnceWhenAllRanksAreIn) {
  Program program("p", Collective::all_reduce, 3);
  program.reduce({input(0, 0), input(1, 0)}, scratch(0, 0));
  program.reduce({scratch(0, 0), input(2, 0)}, scratch(0, 0));
  program.reduce({scratch(0, 0)}, output(0, 0));
  std::vector<bool> completes;
  for (const Operation& operation : program.operations()) completes.push_back(operation.step.completes);
  EXPECT_THAT(completes, testing::ElementsAre(false, true, false));
}

TEST(Chunks, InPlaceRulesAreThoseOfTheCollectives) {
  EXPECT_EQ(input_under(output(2, 1), Collective::all_reduce, 3), input(2, 1));
  EXPECT_EQ(input_under(output(2, 1), Collective::reduce_scatter, 3), input(2, 7));
  EXPECT_EQ(input_under(output(2, 7), Collective::all_gather, 3), input(2, 1));
  EXPECT_EQ(input_under(output(2, 4), Collective::all_gather, 3), std::nullopt);
  EXPECT_EQ(input_under(scratch(2, 1), Collective::all_reduce, 3), std::nullopt);
}

}  // namespace
}  // namespace peerloom::plan
