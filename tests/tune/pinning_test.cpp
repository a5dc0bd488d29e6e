#include "tune/pinning.hpp"

#include <gmock/gmock.h>

namespace peerloom::tune {
namespace {

using testing::ElementsAre;

/// On a machine whose CPUs 0 and 1 are one core, 2 and 3 the next, and so on.
std::vector<int> assign(const std::vector<std::vector<int>>& allowed) {
  std::vector<cpu_set_t> sets(allowed.size());
  for (std::size_t rank = 0; rank < allowed.size(); ++rank) {
    for (const int cpu : allowed[rank]) CPU_SET(cpu, &sets[rank]);
  }
  return assign_cpus(sets, [](int cpu) { return cpu / 2; });
}

TEST(AssignCpus, TakesWholeCoresFirst) {
  const std::vector all{0, 1, 2, 3};
  EXPECT_THAT(assign({all, all, all}), ElementsAre(0, 2, 1));
}

TEST(AssignCpus, StaysWithinWhatALauncherAllowed) { EXPECT_THAT(assign({{6, 7}, {3}}), ElementsAre(6, 3)); }

TEST(AssignCpus, GivesNothingWhenThereAreTooFew) {
  EXPECT_THAT(assign({{0, 1}, {0, 1}, {0, 1}}), ElementsAre());
}

}  // namespace
}  // namespace peerloom::tune
