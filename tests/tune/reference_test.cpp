#include "tune/reference.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "base/names.hpp"
#include "plan/plan.hpp"

namespace peerloom::tune {
namespace {

constexpr std::size_t long_count = 2 * data_period + 5;

std::vector<float> input_of(int rank, std::size_t count, std::size_t first = 0, std::uint64_t seed = 1) {
  std::vector<float> values(count);
  fill(values, seed, rank, first, Data::moderate);
  return values;
}

std::vector<float> sum_of(std::initializer_list<int> ranks, std::size_t count, std::size_t first = 0) {
  std::vector<float> sum(count);
  for (const int rank : ranks)
    std::ranges::transform(sum, input_of(rank, count, first), sum.begin(), std::plus());
  return sum;
}

Expected expect(Collective collective, int rank = 0) {
  return {collective, Reduce::sum, rank, 3, 1, Data::moderate};
}

TEST(Fill, DependsOnSeedRankAndIndexAlone) {
  const std::vector<float> whole = input_of(0, long_count);
  for (const std::size_t first : {std::size_t{7}, data_period - 3, data_period + 1}) {
    EXPECT_TRUE(std::ranges::equal(input_of(0, long_count - first, first), std::span(whole).subspan(first)));
  }
  EXPECT_NE(input_of(0, 4), input_of(1, 4));
  EXPECT_NE(input_of(0, 4), input_of(0, 4, 0, 2));
}

TEST(Fill, MakesModerateValuesOfBothSigns) {
  const std::vector<float> values = input_of(0, 1000);
  EXPECT_TRUE(std::ranges::all_of(
      values, [](float value) { return std::abs(value) >= 0.5F && std::abs(value) < 2; }));
  EXPECT_LT(std::ranges::min(values), -1.9F);
  EXPECT_GT(std::ranges::max(values), 1.9F);
}

TEST(Fill, SaltsAnyBitsWithEveryKindOfValue) {
  std::vector<float> values(2000);
  fill(values, 1, 0, 0, Data::any_bits);
  for (const int kind : {FP_NAN, FP_INFINITE, FP_ZERO, FP_SUBNORMAL, FP_NORMAL}) {
    for (const bool negative : {false, true}) {
      const auto is_one = [&](float value) {
        return std::fpclassify(value) == kind && std::signbit(value) == negative;
      };
      EXPECT_TRUE(std::ranges::any_of(values, is_one)) << kind << (negative ? " negative" : "");
    }
  }
}

TEST(CountWrong, AcceptsEachCollectivesResult) {
  EXPECT_EQ(count_wrong(sum_of({0, 1, 2}, long_count), expect(Collective::all_reduce)), 0U);
  EXPECT_EQ(count_wrong(sum_of({0, 1, 2}, long_count, 2 * long_count), expect(Collective::reduce_scatter, 2)),
            0U);
  std::vector<float> gathered;
  for (const int rank : {0, 1, 2})
    std::ranges::copy(input_of(rank, long_count), std::back_inserter(gathered));
  EXPECT_EQ(count_wrong(gathered, expect(Collective::all_gather)), 0U);
}

TEST(CountWrong, KnowsWhereEachBlockComesFrom) {
  constexpr std::size_t count = 100;
  const auto joined = [](std::size_t first) {
    std::vector<float> blocks;
    for (const int rank : {0, 1, 2})
      std::ranges::copy(input_of(rank, count, first), std::back_inserter(blocks));
    return blocks;
  };
  const auto wrong = [](const std::vector<float>& output, Collective collective, int rank, int root) {
    Expected expected = expect(collective, rank);
    expected.root = root;
    return count_wrong(output, expected);
  };
  EXPECT_EQ(wrong(joined(2 * count), Collective::all_to_all, 2, 0), 0U);
  EXPECT_EQ(wrong(joined(2 * count), Collective::all_to_all, 1, 0), 3 * count);
  EXPECT_EQ(wrong(joined(0), Collective::gather, 1, 1), 0U);
  EXPECT_EQ(wrong(input_of(1, count), Collective::broadcast, 2, 1), 0U);
  EXPECT_EQ(wrong(input_of(1, count), Collective::broadcast, 1, 2), count);
  EXPECT_EQ(wrong(input_of(1, count, 2 * count), Collective::scatter, 2, 1), 0U);
  EXPECT_EQ(wrong(sum_of({0, 1, 2}, count), Collective::reduce, 2, 2), 0U);
  EXPECT_EQ(wrong(sum_of({0, 1}, count), Collective::reduce, 2, 2), count);
  EXPECT_EQ(wrong(sum_of({0, 1}, count), Collective::reduce, 1, 2), 0U) << "only the root has an output";
}

TEST(CountWrong, GivesEachRankItsFactor) {
  Expected expected = expect(Collective::all_reduce);
  expected.factors = {1.0, 0.0, 1.0};
  EXPECT_EQ(count_wrong(sum_of({0, 2}, 100), expected), 0U);
  EXPECT_EQ(count_wrong(sum_of({0, 1}, 100), expected), 100U);
}

TEST(CountWrong, HoldsACustomCollectiveToItsStatedResultChunkByChunk) {
  const auto input = [](int rank, int index) { return plan::Chunk{rank, plan::Buffer::input, index}; };
  plan::Plan plan;
  plan.split = 4;
  plan.steps.resize(3);
  plan.custom = {.input_blocks = 2,
                 .result = {{{input(2, 4)}, {}, {input(0, 2), input(1, 2)}, {input(1, 3)}}}};
  Expected expected = expect(Collective::all_reduce);
  expected.custom = &plan;
  // Chunks of 128 bytes: the third is short, and the fourth empty.
  std::vector<float> output(70);
  EXPECT_EQ(count_wrong(output, expected), 32U + 6U);
  std::ranges::copy(input_of(2, 32, 70), output.begin());
  std::ranges::copy(sum_of({0, 1}, 6, 64), output.begin() + 64);
  EXPECT_EQ(count_wrong(output, expected), 0U);
}

TEST(CountWrong, CountsEachElementThatIsOneBitOut) {
  std::vector<float> sum = sum_of({0, 1, 2}, long_count);
  for (const std::size_t index : {std::size_t{0}, data_period, long_count - 1})
    sum[index] = std::nextafter(sum[index], 9.0F);
  EXPECT_EQ(count_wrong(sum, expect(Collective::all_reduce)), 3U);
}

TEST(CountWrong, NoticesAnotherOrderAndAnotherPlace) {
  EXPECT_GT(count_wrong(sum_of({2, 1, 0}, 1000), expect(Collective::all_reduce)), 20U);
  EXPECT_GT(count_wrong(sum_of({0, 1, 2}, 1000, 1 << 20), expect(Collective::all_reduce)), 990U);
  EXPECT_GT(count_wrong(sum_of({0, 1, 2}, 1000), expect(Collective::reduce_scatter, 1)), 990U);
}

TEST(Fill, MakesExactValuesThatAreSmallWholeNumbers) {
  std::vector<float> values(1000);
  fill(values, 1, 0, 0, Data::exact);
  EXPECT_TRUE(std::ranges::all_of(values, [](float value) { return value == std::trunc(value); }));
  EXPECT_NEAR(std::ranges::min(values), -120, 7);
  EXPECT_NEAR(std::ranges::max(values), 120, 7);
  fill(values, 1, 63, 0, Data::exact);
  EXPECT_EQ(std::ranges::count(values, 1.0F) + std::ranges::count(values, -1.0F), 1000);
}

TEST(Fill, MakesExactValuesThatSurviveARoundingAtEachOfSixtyFourRanks) {
  constexpr std::size_t count = 2000;
  for (const DataType type : values_of<DataType>()) {
    for (const Reduce op : {Reduce::sum, Reduce::product}) {
      std::vector<double> total(count);
      std::vector<double> next(count);
      const View view(total.data(), count, type);
      fill(view, 1, 63, 0, Data::exact);
      for (int rank = 62; rank >= 0; --rank) {
        fill({next.data(), count, type}, 1, rank, 0, Data::exact);
        reduce_in_order(view, std::vector<const void*>{total.data(), next.data()}, op, 1);
      }
      EXPECT_EQ(count_wrong(view, {Collective::all_reduce, op, 0, 64, 1, Data::exact}), 0U) << name_of(type);
    }
  }
}

TEST(DataFor, IsExactOnlyWhereAnAlgorithmRoundsOtherwise) {
  const auto data = [](std::string_view algorithm, DataType type) {
    return data_for(Collective::all_reduce, algorithm, type, Data::any_bits);
  };
  EXPECT_EQ(data("ring", DataType::bfloat16), Data::exact);
  EXPECT_EQ(data("ring", DataType::int8), Data::any_bits);
  EXPECT_EQ(data("one_shot", DataType::bfloat16), Data::any_bits);
  EXPECT_EQ(data("", DataType::bfloat16), Data::any_bits);
}

TEST(Poison, LeavesNoElementRightByChance) {
  std::vector<std::uint8_t> output(3 * long_count);
  for (const Collective collective : {Collective::all_reduce, Collective::all_gather}) {
    poison(output, expect(collective));
    EXPECT_EQ(count_wrong(output, expect(collective)), output.size());
  }
}

}  // namespace
}  // namespace peerloom::tune
