// An error leads to the rank that caused it.

#include <cstdint>
#include <optional>
#include <stdexcept>

#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Blame, thread_modes);

TEST_P(Blame, RunThreadsThrowsARanksOwnErrorThoughItsSubgroupFailsFirst) {
  struct SlowToUnwind {
    ~SlowToUnwind() { linger(std::chrono::milliseconds(300)); }
  };
  const auto body = [](Group& world) {
    std::optional<SlowToUnwind> delay;
    if (world.rank() == 1) delay.emplace();
    std::optional<Group> group = world.split(0);
    if (world.rank() == 1) throw std::logic_error("the cause");
    group->barrier();
  };
  EXPECT_TRUE(throws<std::logic_error>([&] { run_threads(2, body, options()); }, {"the cause"}));
}

TEST_P(Blame, ASubgroupsFailureGivesTheJobsNumbers) {
  run(4, [](Group& world) {
    std::optional<Group> odd = world.split(world.rank() % 2 == 1 ? 0 : -1);
    if (world.rank() != 1) return;
    EXPECT_TRUE(throws<PeerLost>([&] { odd->barrier(); }, {"rank 1 closed", "the job's ranks 1 and 3"}));
  });
}

TEST_P(Blame, ASignalsTimeoutListsTheRanksThatHaveLeft) {
  shorten_timeout();
  run(3, [](Group& group, Rank& rank) {
    const auto words = group.allocate<std::uint64_t>(1);
    if (group.rank() == 0) group.close();
    rank.meet();
    if (rank.number() == 0) return;
    const auto wait = [&] { group.wait_signal(words.local().data(), Compare::equal, 1); };
    EXPECT_TRUE(throws<Timeout>(wait, {"rank 0 had closed"}));
  });
}

}  // namespace
}  // namespace peerloom::test
