#include "tune/report.hpp"

#include <gmock/gmock.h>

namespace peerloom::tune {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Report, GivesBandwidthsTheMeaningOfNcclTests) {
  const Row row{.bytes = 8'000'000, .time_us = 100};
  EXPECT_DOUBLE_EQ(algorithm_bandwidth(row), 80);
  EXPECT_DOUBLE_EQ(bus_bandwidth(row, {{Collective::all_reduce}, 8}), 140);
  EXPECT_DOUBLE_EQ(bus_bandwidth(row, {{Collective::all_gather}, 8}), 70);
  EXPECT_DOUBLE_EQ(bus_bandwidth(row, {{Collective::reduce_scatter}, 4}), 60);
  EXPECT_DOUBLE_EQ(bus_bandwidth(row, {{Collective::all_reduce}, 1}), 0);
  for (const Collective collective : {Collective::all_to_all, Collective::gather, Collective::scatter}) {
    EXPECT_DOUBLE_EQ(bus_bandwidth(row, {{collective}, 8}), 70);
  }
  EXPECT_DOUBLE_EQ(bus_bandwidth(row, {{Collective::broadcast}, 8}), 80);
  EXPECT_DOUBLE_EQ(bus_bandwidth(row, {{Collective::reduce}, 8}), 80);
}

TEST(Report, CountsEveryKindOfFaultAsWrong) {
  const Row row{.bytes = 4000, .count = 1000, .time_us = 2, .faults = {1, 20, 300}, .algorithm = "ring"};
  EXPECT_THAT(format_row(row, {.ranks = 4}),
              testing::MatchesRegex(" *4000 +1000 +2.00 +2.00 +3.00 +321 +ring\n"));
  EXPECT_EQ(
      describe_faults(row),
      "ring at 4000 bytes: wrong output elements 1, changed input elements 20, damaged guard bytes 300");
}

TEST(Report, SaysWhenRanksShareAGpu) {
  EXPECT_THAT(format_heading({.ranks = 8, .backend = Backend::cuda, .ranks_per_device = 4}),
              HasSubstr("4 ranks share one device"));
  EXPECT_THAT(format_heading({.ranks = 8, .backend = Backend::cuda}), Not(HasSubstr("share")));
}

}  // namespace
}  // namespace peerloom::tune
