#include "backend/cpu/floats.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <numeric>
#include <thread>
#include <vector>

#include "backend/cpu/blas.hpp"
#include "tune/arithmetic.hpp"

namespace peerloom::backend::cpu {
namespace {

TEST(Floats, WidenExactlyAndNarrowToNearestEven) {
  for (const DataType type : {DataType::float16, DataType::bfloat16}) {
    std::vector<std::uint16_t> all(1 << 16);
    std::iota(all.begin(), all.end(), 0);
    std::vector<float> wide(all.size());
    widen(wide, {all.data(), 1, type});
    const auto narrowed = [&](float value) {
      std::uint16_t bits = 0;
      narrow({&bits, 1, type}, {&value, 1});
      return bits;
    };
    for (const std::uint16_t bits : all) {
      const double exact = std::get<double>(tune::value_at(type, &bits));
      ASSERT_TRUE(wide[bits] == exact || (std::isnan(exact) && std::isnan(wide[bits]))) << bits;
      ASSERT_TRUE(std::isnan(exact) ? std::isnan(wide[narrowed(wide[bits])]) : narrowed(wide[bits]) == bits)
          << bits;
      if (!std::isfinite(exact) || !std::isfinite(wide[bits + 1])) continue;
      const auto tie = static_cast<float>((exact + wide[bits + 1]) / 2);
      ASSERT_EQ(narrowed(tie), bits + bits % 2) << bits;
      ASSERT_EQ(narrowed(std::nextafter(tie, wide[bits])), bits) << bits;
      ASSERT_EQ(narrowed(std::nextafter(tie, wide[bits + 1])), bits + 1) << bits;
    }
    EXPECT_TRUE(std::isinf(wide[narrowed(std::numeric_limits<float>::max())]));
  }
}

TEST(Blas, AndItsStandInAgreeInEveryLayout) {
  EXPECT_TRUE(has_blas() || std::getenv("CI") == nullptr);
  std::array<float, 30> values{};
  std::iota(values.begin(), values.end(), -9.0F);
  for (const int layouts : {0, 1, 2, 3}) {
    std::array<float, 6> fast{1, 2, 3, 4, 5, 6};
    std::array<float, 6> plain = fast;
    const Panel a{values.data(), layouts % 2 == 0, 5};
    const Panel b{&values[1], layouts / 2 == 0, 6};
    multiply({fast.data(), a, b, 2, 3, 4});
    multiply_plainly({plain.data(), a, b, 2, 3, 4});
    EXPECT_EQ(fast, plain) << layouts;
    if (layouts == 0) {
      EXPECT_EQ(plain[0], 1 + 72 + 56 + 42 + 30);
    }
  }
}

TEST(Blas, ServesSeveralThreadsAtOnce) {
  const auto work = [](float value) {
    constexpr int side = 24;
    const std::vector<float> factor(std::size_t{side} * side, value);
    const Panel panel{factor.data(), true, side};
    int wrong = 0;
    for (int call = 0; call < 100'000; ++call) {
      std::array<float, std::size_t{side} * side> sums{};
      multiply({sums.data(), panel, panel, side, side, side});
      wrong += sums.front() != side * value * value || sums.back() != sums.front() ? 1 : 0;
    }
    EXPECT_EQ(wrong, 0);
  };
  const std::array threads{std::jthread(work, 1), std::jthread(work, 2), std::jthread(work, 3)};
}

}  // namespace
}  // namespace peerloom::backend::cpu
