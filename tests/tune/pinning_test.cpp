#include "tune/pinning.hpp"

#include <gmock/gmock.h>

namespace peerloom::tune {
namespace {

using testing::ElementsAre;

/// On machines whose CPUs 0 and 1 are one core, 2 and 3 the next, and so on. It leaves out ranks that get
/// none.
std::vector<int> assign(const std::vector<std::vector<int>>& allowed,
                        const std::vector<std::uint64_t>& machines = {}) {
  std::vector<Allowance> all(allowed.size());
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    all[rank].machine = machines.empty() ? 0 : machines[rank];
    for (const int cpu : allowed[rank]) CPU_SET(cpu, &all[rank].cpus);
  }
  std::vector<int> cpus;
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (const auto own = assign_cpu(all, rank, [](int cpu) { return cpu / 2; })) cpus.push_back(*own);
  }
  return cpus;
}

TEST(AssignCpus, TakesWholeCoresFirst) {
  const std::vector all{0, 1, 2, 3};
  EXPECT_THAT(assign({all, all, all}), ElementsAre(0, 2, 1));
}

TEST(AssignCpus, StaysWithinWhatALauncherAllowed) { EXPECT_THAT(assign({{6, 7}, {3}}), ElementsAre(6, 3)); }

TEST(AssignCpus, GivesNothingWhenThereAreTooFew) {
  EXPECT_THAT(assign({{0, 1}, {0, 1}, {0, 1}}), ElementsAre());
}

TEST(AssignCpus, EachMachineHasCpusOfItsOwn) {
  const std::vector all{0, 1, 2};
  EXPECT_THAT(assign({all, all, all, all}, {7, 9, 7, 9}), ElementsAre(0, 0, 2, 2));
}

}  // namespace
}  // namespace peerloom::tune
