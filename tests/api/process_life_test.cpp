// Ranks that fork, and ranks that end before their peers.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <optional>
#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Fork, process_modes);
PEERLOOM_RANK_SUITE(EarlyReturn, all_modes);

/// Whether the child exits with 0. One that hangs is killed.
bool succeeds(pid_t child) {
  int status = -1;
  if (eventually([&] { return ::waitpid(child, &status, WNOHANG) == child; })) return status == 0;
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  return false;
}

TEST_P(Fork, AChildThatExitsHarmsNobodyAndCannotUseTheGroup) {
  launch(2, [](Rank& rank) {
    std::optional<Group> group = rank.join();
    std::optional<Trial> trial(std::in_place, *group, 2 * mib);
    Symmetric<int> kept = group->allocate<int>(1'000);
    upload(*group, kept.local(), std::vector<int>(1'000, 7));
    EXPECT_TRUE(trial->run({.count = 100}));
    if (rank.number() == 0) {
      const pid_t child = ::fork();
      if (child == 0) {
        const bool refused = throws<Error>([&] { group->barrier(); }, {"fork"});
        kept = {};
        trial.reset();
        group.reset();
        std::exit(refused ? EXIT_SUCCESS : EXIT_FAILURE);
      }
      EXPECT_TRUE(succeeds(child));
      // Long enough for a peer to take the child's exit for this rank's.
      linger(std::chrono::milliseconds(300));
    }
    for (const Memory memory : memories) EXPECT_TRUE(trial->run(Call{.count = 400'001}.in(memory)));
    EXPECT_EQ(download(*group, kept.peer(0)), std::vector<int>(1'000, 7));
    group->close();
  });
}

TEST_P(Fork, AChildThatLivesOnDoesNotHideItsParentsDeath) {
  run(2, [](Group& group, Rank& rank) {
    if (group.rank() == 1 && ::fork() == 0) {
      eventually([&] { return rank.posted(Event::done); }, std::chrono::seconds(60));
      std::_Exit(EXIT_SUCCESS);
    }
    const DeviceArray<float> data(group, {1});
    group.all_reduce(data, data);
    EXPECT_EQ(data.values()[0], 2);
    rank.meet();
    if (group.rank() == 1) rank.die();
    EXPECT_TRUE(throws<PeerLost>([&] { group.all_reduce(data, data); }, {"rank 1"}));
    EXPECT_LT(rank.seconds_since(Event::death), 1.0);
    rank.post(Event::done);
  });
}

TEST_P(EarlyReturn, LetsAPeerFinishReadingTheRanksBuffers) {
  launch(2, [](Rank& rank) {
    Group group = rank.join();
    const std::vector<float> sums(mib, 2);
    const Symmetric<float> data = group.allocate<float>(sums.size());
    const DeviceArray<float> fetched(group, std::vector<float>(sums.size()));
    upload(group, data.local(), std::vector<float>(sums.size(), 1));
    group.all_reduce(data.local(), data.local());
    if (group.rank() == 0) return;

    rank.await_end(0);
    linger(std::chrono::milliseconds(300));
    group.get(fetched, data.local(), 0);
    EXPECT_EQ(fetched.values(), sums);
    EXPECT_EQ(download(group, data.peer(0)), sums);
    EXPECT_EQ(download(group, data.local()), sums);
    group.close();
  });
}

PEERLOOM_RANK_SUITE(ReturnAfterACall, usual_modes);

TEST_P(ReturnAfterACall, LetsSlowerPeersFinishIt) {
  for (Call call : calls_of_every_algorithm()) {
    call.count = 100'003;
    launch(on_sycl() ? 3 : 4, [&](Rank& rank) {
      Group group = rank.join();
      Trial trial(group, 2 * mib);
      trial.prepare(call);
      trial.call();
      if (group.rank() % 2 == 0) return;
      EXPECT_TRUE(trial.check());
      group.close();
    });
  }
}

}  // namespace
}  // namespace peerloom::test
