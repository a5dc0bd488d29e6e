// The reference judges every backend, so it is itself held to values worked out from the formats'
// definitions.

#include "tune/arithmetic.hpp"

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

namespace peerloom::tune {
namespace {

template <class Bits>
Bits result_of(DataType type, Reduce op, const std::vector<Bits>& values,
               const std::vector<Number>& factors = {}) {
  std::vector<const void*> sources;
  sources.reserve(values.size());
  for (const Bits& value : values) sources.push_back(&value);
  Bits result{};
  reduce_in_order({&result, 1, type}, sources, op, static_cast<int>(values.size()), factors);
  return result;
}

std::uint16_t half(Reduce op, const std::vector<std::uint16_t>& bits) {
  return result_of(DataType::float16, op, bits);
}
std::uint16_t bfloat(Reduce op, const std::vector<std::uint16_t>& bits) {
  return result_of(DataType::bfloat16, op, bits);
}
int e4m3(Reduce op, const std::vector<std::uint8_t>& bits) {
  return result_of(DataType::float8_e4m3, op, bits);
}
int e5m2(Reduce op, const std::vector<std::uint8_t>& bits) {
  return result_of(DataType::float8_e5m2, op, bits);
}
std::uint32_t single(Reduce op, const std::vector<std::uint32_t>& bits) {
  return result_of(DataType::float32, op, bits);
}

TEST(Arithmetic, GoesFromLeftToRight) {
  EXPECT_EQ(result_of<float>(DataType::float32, Reduce::sum, {1e30F, -1e30F, 1}), 1);
  EXPECT_EQ(result_of<float>(DataType::float32, Reduce::sum, {1, 1e30F, -1e30F}), 0);
}

TEST(Arithmetic, RoundsShortFloatsOnceToNearestEven) {
  // 0x3c00 is 1, and 0x1000 half of its last place.
  EXPECT_EQ(half(Reduce::sum, {0x3c00, 0x1000}), 0x3c00);
  EXPECT_EQ(half(Reduce::sum, {0x3c01, 0x1000}), 0x3c02);
  EXPECT_EQ(half(Reduce::sum, {0x3c00, 0x1000, 0x1000}), 0x3c01);
  // Likewise 0x3f80 and 0x3b80.
  EXPECT_EQ(bfloat(Reduce::sum, {0x3f80, 0x3b80}), 0x3f80);
  EXPECT_EQ(bfloat(Reduce::sum, {0x3f81, 0x3b80}), 0x3f82);
  EXPECT_EQ(bfloat(Reduce::sum, {0x3f80, 0x3b80, 0x3b80}), 0x3f81);
}

TEST(Arithmetic, KeepsSubnormalsAndOverflowsToInfinity) {
  EXPECT_EQ(half(Reduce::sum, {0x03ff, 0x0001}), 0x0400);
  EXPECT_EQ(half(Reduce::average, {0x8003, 0x0000}), 0x8002);
  EXPECT_EQ(half(Reduce::average, {0x8001, 0x0000}), 0x8000);
  EXPECT_EQ(bfloat(Reduce::sum, {0x0001, 0x0002}), 0x0003);
  EXPECT_EQ(half(Reduce::sum, {0x7bff, 0x4bff}), 0x7bff);  // 65,504 + 15.99
  EXPECT_EQ(half(Reduce::sum, {0x7bff, 0x4c00}), 0x7c00);  // 65,504 + 16
  EXPECT_EQ(half(Reduce::average, {0x7bff, 0x7bff}), 0x7bff);
  EXPECT_EQ(bfloat(Reduce::sum, {0xff7f, 0xfb00}), 0xff80);
}

TEST(Arithmetic, LeavesEveryShortFloatButNanAsItIs) {
  for (unsigned pattern = 0; pattern <= 0xffff; ++pattern) {
    const auto bits = static_cast<std::uint16_t>(pattern);
    ASSERT_EQ(half(Reduce::sum, {bits}), (bits & 0x7fff) > 0x7c00 ? 0x7e00 : bits);
    ASSERT_EQ(bfloat(Reduce::sum, {bits}), (bits & 0x7fff) > 0x7f80 ? 0x7fc0 : bits);
  }
}

TEST(Arithmetic, KnowsTheValuesOfEightBitFloats) {
  const auto value = [](DataType type, std::uint8_t bits) { return std::get<double>(value_at(type, &bits)); };
  EXPECT_EQ(value(DataType::float8_e4m3, 0x01), 0x1p-9);
  EXPECT_EQ(value(DataType::float8_e4m3, 0x38), 1);
  EXPECT_EQ(value(DataType::float8_e4m3, 0xfe), -448);
  EXPECT_EQ(value(DataType::float8_e5m2, 0x01), 0x1p-16);
  EXPECT_EQ(value(DataType::float8_e5m2, 0x3c), 1);
  EXPECT_EQ(value(DataType::float8_e5m2, 0xfb), -57344);
  for (int pattern = 0; pattern <= 0xff; ++pattern) {
    const auto bits = static_cast<std::uint8_t>(pattern);
    ASSERT_EQ(e4m3(Reduce::sum, {bits}), (bits & 0x7f) == 0x7f ? 0x7f : bits);
    ASSERT_EQ(e5m2(Reduce::sum, {bits}), (bits & 0x7f) > 0x7c ? 0x7e : bits);
  }
}

TEST(Arithmetic, RoundsEightBitFloatsOnceAndSaturates) {
  // 0x18 and 0x30 are half of the last place of 1.
  EXPECT_EQ(e4m3(Reduce::sum, {0x38, 0x18}), 0x38);
  EXPECT_EQ(e4m3(Reduce::sum, {0x39, 0x18}), 0x3a);
  EXPECT_EQ(e4m3(Reduce::sum, {0x38, 0x18, 0x18}), 0x39);
  EXPECT_EQ(e5m2(Reduce::sum, {0x3c, 0x30}), 0x3c);
  EXPECT_EQ(e5m2(Reduce::sum, {0x3d, 0x30}), 0x3e);
  EXPECT_EQ(e4m3(Reduce::sum, {0xfe, 0xfe}), 0xfe);
  EXPECT_EQ(e4m3(Reduce::sum, {0x7e, 0x7e, 0xfe, 0xfe}), 0x00);
  EXPECT_EQ(e5m2(Reduce::sum, {0x7b, 0x7b}), 0x7b);
  EXPECT_EQ(e5m2(Reduce::sum, {0xfc, 0x7b}), 0xfc);
  EXPECT_EQ(e5m2(Reduce::sum, {0xfc, 0x7c}), 0x7e);
}

TEST(Arithmetic, RoundsEachProductOfAPreMultipliedSumToTheTypeOfTheSum) {
  // The square of this is 1 + 2^-11 + 2^-24, whose last term a fused product would keep.
  constexpr float x = 1 + 0x1p-12F;
  EXPECT_EQ(result_of<float>(DataType::float32, Reduce::sum, {-1, x}, {1.0, double{x}}), 0x1p-11F);
  // Each product is beyond a float16.
  EXPECT_EQ(result_of<std::uint16_t>(DataType::float16, Reduce::sum, {0x7bff, 0x7bff}, {3.0, -2.0}), 0x7bff);
  EXPECT_EQ(
      result_of<std::int8_t>(DataType::int8, Reduce::sum, {100, 1}, {std::int64_t{3}, std::int64_t{-1}}), 43);
}

TEST(Arithmetic, GivesOneNan) {
  EXPECT_EQ(single(Reduce::sum, {0x7f80'0000, 0xff80'0000}), 0x7fc0'0000U);
  EXPECT_EQ(single(Reduce::min, {0xff80'0001, 0}), 0x7fc0'0000U);
  EXPECT_EQ(single(Reduce::max, {0, 0xffff'ffff, 0x7f80'0000}), 0x7fc0'0000U);
  EXPECT_EQ(result_of<std::uint64_t>(DataType::float64, Reduce::product, {~0ULL}), 0x7ff8'0000'0000'0000U);
}

TEST(Arithmetic, PutsMinusZeroBelowZero) {
  constexpr std::uint32_t minus_zero = 0x8000'0000;
  for (const auto& zeros : {std::vector{0U, minus_zero}, std::vector{minus_zero, 0U}}) {
    EXPECT_EQ(single(Reduce::min, zeros), minus_zero);
    EXPECT_EQ(single(Reduce::max, zeros), 0U);
  }
  EXPECT_EQ(single(Reduce::sum, {minus_zero, minus_zero}), minus_zero);
}

TEST(Arithmetic, WrapsIntegersAndDividesTowardZero) {
  EXPECT_EQ(result_of<std::int8_t>(DataType::int8, Reduce::sum, {100, 100}), -56);
  EXPECT_EQ(result_of<std::int8_t>(DataType::int8, Reduce::average, {100, 101}), -27);
  EXPECT_EQ(result_of<std::uint8_t>(DataType::uint8, Reduce::average, {200, 101}), 22);
  EXPECT_EQ(result_of<std::int32_t>(DataType::int32, Reduce::product, {65537, -65536}), -65536);
  EXPECT_EQ(result_of<std::int64_t>(DataType::int64, Reduce::min, {1, -1}), -1);
  EXPECT_EQ(result_of<std::uint64_t>(DataType::uint64, Reduce::min, {1, ~0ULL}), 1U);
}

TEST(Arithmetic, AveragesByATrueDivision) {
  // Multiplying by a rounded third would give 0x3fd55556.
  EXPECT_EQ(single(Reduce::average, {0x40a0'0000, 0, 0}), 0x3fd5'5555U);
}

}  // namespace
}  // namespace peerloom::tune
