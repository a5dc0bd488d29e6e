#include "tune/race.hpp"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <vector>

namespace peerloom::tune {
namespace {

constexpr std::array<std::size_t, 2> pair{0, 1};

TEST(Halving, KeepsTheFastestAndSpendsLeastOnLosers) {
  const std::array times{5.0, 9.0, 1.0, 7.0, 3.0, 8.0, 2.0, 6.0};
  std::map<std::size_t, double> spent;
  const auto leaders = halve({0, 1, 2, 3, 4, 5, 6, 7}, 2, 100, [&](std::size_t contestant, double slice) {
    spent[contestant] += slice;
    return times.at(contestant);
  });
  EXPECT_EQ(leaders, (std::vector<std::size_t>{2, 6}));
  EXPECT_EQ(spent[1], 100);
  EXPECT_EQ(spent[2], 300);
}

TEST(Final, ReplacesTheIncumbentOnlyByAClearGain) {
  const auto against = [](double time) {
    return decide(pair, 9, 1, [&](std::size_t contestant, double) { return contestant == 0 ? 100 : time; });
  };
  EXPECT_TRUE(against(90).replaces());
  EXPECT_FALSE(against(98).replaces());
  EXPECT_FALSE(against(150).replaces());
}

TEST(Final, TakesNoGainThatIsWithinTheNoise) {
  const std::array noisy{50.0, 130.0, 85.0, 60.0, 120.0, 85.0, 70.0, 140.0, 90.0};
  std::size_t next = 0;
  const Verdict verdict = decide(
      pair, 9, 1, [&](std::size_t contestant, double) { return contestant == 0 ? 100 : noisy.at(next++); });
  EXPECT_GT(verdict.gain, 0.15);
  EXPECT_FALSE(verdict.replaces());
}

TEST(Final, TakesMoreRoundsToSeeThroughNoiseIfThereIsTime) {
  const std::array noisy{68.0, 80.0, 94.0};
  std::size_t next = 0;
  const Sampler sample = [&](std::size_t contestant, double) {
    return contestant == 0 ? 100 : noisy.at(next++ % 3);
  };
  EXPECT_FALSE(decide(pair, 9, 1, sample, [] { return false; }).replaces());
  EXPECT_TRUE(decide(pair, 9, 1, sample, [] { return true; }).replaces());
}

TEST(Final, IsNotMisledByAMachineThatSpeedsUp) {
  double time = 100;
  const Verdict verdict = decide(pair, 9, 1, [&](std::size_t, double) { return time *= 0.97; });
  EXPECT_FALSE(verdict.replaces());
}

}  // namespace
}  // namespace peerloom::tune
