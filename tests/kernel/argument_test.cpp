#include "peerloom/argument.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace peerloom {
namespace {

TEST(Argument, KeepsATemporaryAndFollowsAVariable) {
  int variable = 1;
  std::vector<Argument> arguments{variable};
  for (int i = 1; i <= 20; ++i) arguments.emplace_back(i * 10);
  variable = 0;
  for (int i = 0; i <= 20; ++i) {
    EXPECT_EQ(arguments[i].kind(), Argument::Kind::integer);
    ASSERT_EQ(arguments[i].bytes(), sizeof(int));
    EXPECT_EQ(*static_cast<const int*>(arguments[i].data()), i * 10);
  }
}

}  // namespace
}  // namespace peerloom
