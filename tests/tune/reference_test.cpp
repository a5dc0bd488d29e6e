#include "tune/reference.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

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
