// A group across hosts, which one machine poses as. Real network namespaces are in tests/hosts.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>

#include "group/hosts/pose.hpp"
#include "group/invitation.hpp"
#include "group/wait.hpp"
#include "ranks.hpp"

namespace peerloom::group {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using Clock = std::chrono::steady_clock;

/// A call of which the data never comes.
void wait_in(Member& member, const Call& call) {
  member.begin(call);
  await(member, {}, [] { return false; });
}

Call all_reduce(std::uint64_t count) { return {.count = count, .kind = Call::Kind::collective}; }

TEST(PosedHosts, AreAListOrOneNumberForAll) {
  EXPECT_THAT(posed_hosts({3, 1}, 4), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(posed_hosts({2}, 5), ElementsAre(0, 0, 1, 1, 2));
  EXPECT_THAT(error_of([] { posed_hosts({2, 2}, 3); }), HasSubstr("is 2,2, which makes 4 ranks"));
}

TEST(PosedHosts, AreReadFromTheEnvironment) {
  const auto read = [](const char* text) {
    ::setenv("PEERLOOM_POSE_HOSTS", text, 1);
    std::vector<int> hosts;
    const std::string error = error_of([&] { hosts = resolve({}).pose_hosts; });
    ::unsetenv("PEERLOOM_POSE_HOSTS");
    EXPECT_EQ(error.starts_with("PEERLOOM_POSE_HOSTS"), hosts.empty()) << text;
    return hosts;
  };
  EXPECT_THAT(read("3, 1"), ElementsAre(3, 1));
  for (const char* bad : {"0", "2,", ",2", "2x2", "-1", "65", "99999999999"})
    EXPECT_THAT(read(bad), ElementsAre());
}

TEST(Hosts, EveryLayoutMeets) {
  for (const auto& [layout, size] : std::vector<std::pair<std::vector<int>, int>>{
           {{2, 2}, 4}, {{4}, 8}, {{3, 1}, 4}, {{1}, 4}, {{4}, 3}, {{}, 2}}) {
    const std::vector<int> hosts = layout.empty() ? std::vector<int>(size) : posed_hosts(layout, size);
    const auto body = [&](Member& member) {
      EXPECT_EQ(member.hosts(), hosts);
      EXPECT_EQ(member.spans_hosts(), hosts.back() != 0);
      EXPECT_EQ(member.cookie() != 0, member.spans_hosts());
      EXPECT_TRUE(member.one_process());
      for (int peer = 0; peer < member.size(); ++peer) {
        EXPECT_EQ(member.is_remote(peer), hosts[peer] != hosts[member.rank()]);
        EXPECT_EQ(member.shares_process(peer), !member.is_remote(peer));
      }
      EXPECT_THAT(member.gather(meeting, member.cookie()), testing::Each(member.cookie()));
      for (int round = 0; round < 50; ++round) {
        const std::vector<int> all = member.gather(meeting, 100 * round + member.rank());
        for (int peer = 0; peer < member.size(); ++peer) ASSERT_EQ(all[peer], 100 * round + peer);
      }
    };
    EXPECT_THAT(on_members(size, posing(layout), body), all_fine());
  }
}

TEST(Hosts, TwoGroupsOfOneIdHaveTwoCookies) {
  const Id id = Id::create();
  const Settings settings = posing({1});
  const auto body = [&](int rank) {
    Member first(id, {.rank = rank, .size = 2}, settings);
    first.meet(meeting);
    const Member second(id, {.rank = rank, .size = 2}, settings);
    EXPECT_NE(first.cookie(), second.cookie());
  };
  EXPECT_THAT(on_threads(2, body), all_fine());
}

TEST(Hosts, DescriptorsStayOnTheirHost) {
  const auto body = [](Member& member) {
    const std::vector<Descriptor> all = member.swap_descriptors(Descriptor(::open("/dev/null", O_RDONLY)));
    for (int peer = 0; peer < 4; ++peer) EXPECT_FALSE(member.is_remote(peer) && all[peer]);
    member.meet(meeting);
  };
  EXPECT_THAT(on_members(4, posing({3, 1}), body), all_fine());
}

TEST(Hosts, ASubgroupKeepsItsRanksHosts) {
  const auto body = [](Member& member) {
    // Ranks 4, 3 and 0 across hosts, 1 and 2 within one, and 5 in none.
    const int color = std::array{0, 1, 1, 0, 0, -1}[member.rank()];
    if (const auto subgroup = Invitation::split(member, color, -member.rank())) {
      Member part(subgroup->id, subgroup->position, member.settings());
      EXPECT_EQ(part.hosts(), (color == 0 ? std::vector{0, 0, 1} : std::vector{0, 0}));
      EXPECT_EQ(part.gather(meeting, member.rank()), (color == 0 ? std::vector{4, 3, 0} : std::vector{2, 1}));
      EXPECT_NE(part.cookie(), member.cookie());
    }
    member.meet(meeting);
  };
  EXPECT_THAT(on_members(6, posing({3}), body), all_fine());
}

TEST(Hosts, AgreeThrowsOnAllAndLeavesTheGroupUsable) {
  const auto body = [](Member& member) {
    const Failure mine = member.rank() == 3 ? Failure(Failure::Kind::out_of_memory, "no room") : Failure();
    EXPECT_EQ(error_of([&] { member.agree(meeting, mine); }), "no room");
    member.meet(meeting);
  };
  EXPECT_THAT(on_members(4, posing({2}), body), all_fine());
}

TEST(Hosts, AFailureReachesAllThoughItsRankLeavesAtOnce) {
  std::latch joined(4);
  const auto body = [&](Member& member) {
    joined.arrive_and_wait();
    if (member.rank() == 2) member.fail_and_raise({Failure::Kind::aborted, "enough"});
    member.meet(meeting);
  };
  EXPECT_THAT(on_members(4, posing({1}), body), testing::Each("enough"));
}

TEST(Hosts, AMismatchShowsBothCallsAfterMoreCallsThanTheLogHolds) {
  const auto body = [](Member& member) {
    for (std::uint64_t count = 0; count < 1000; ++count) member.begin(all_reduce(count));
    wait_in(member, all_reduce(member.rank() == 3 ? 7001 : 7000));
  };
  EXPECT_THAT(on_members(4, posing({3, 1}), body),
              testing::AllOf(all_say("count 7000"), all_say("count 7001")));
}

TEST(Hosts, ARankThatLeavesEarlyIsNamed) {
  const auto body = [](Member& member) {
    if (member.rank() == 0) wait_in(member, all_reduce(1));
  };
  EXPECT_THAT(on_members(2, posing({1}), body)[0], HasSubstr("rank 1 closed the group"));
}

TEST(Hosts, ATimeoutNamesOnlyTheRankThatStayedAway) {
  const auto body = [](Member& member) {
    if (member.rank() != 1) wait_in(member, all_reduce(1));
    while (!member.board().failed()) std::this_thread::sleep_for(10ms);
    member.check();
  };
  EXPECT_THAT(on_members(3, posing({1}, 1500ms), body), all_say("for rank 1, which did not arrive"));
}

TEST(Hosts, OfTwoRanksThatCloseAtOnceOneSeesTheOthersLedger) {
  for (int round = 0; round < 10; ++round) {
    std::atomic<int> seen = 0;
    const auto body = [&](Member& member) {
      const int peer = 1 - member.rank();
      member.board().seat(member.rank()).ledger.sent[peer] = 5;
      member.close_ledger();
      const Ledger& theirs = member.board().seat(peer).ledger;
      if (theirs.closed && theirs.sent[member.rank()] == 5) ++seen;
    };
    EXPECT_THAT(on_members(2, posing({1}), body), all_fine());
    EXPECT_GE(seen, 1);
  }
}

TEST(Hosts, RanksThatNeverArriveAreListed) {
  const Id id = Id::create();
  const Settings settings = posing({2}, 1s);
  const auto body = [&](int number) { const Member member(id, {.rank = 2 * number, .size = 4}, settings); };
  EXPECT_THAT(on_threads(2, body), all_say("ranks 1 and 3"));
}

TEST(Hosts, RanksMustAgreeOnPosing) {
  const Id id = Id::create();
  const auto body = [&](int rank) {
    const Settings settings = posing(rank == 0 ? std::vector<int>{} : std::vector{1});
    const Member member(id, {.rank = rank, .size = 2}, settings);
  };
  EXPECT_THAT(on_threads(2, body), all_say("disagree on PEERLOOM_POSE_HOSTS"));
}

/// Rank 1 of 2, in a process of its own, which waits after `prelude` until it is killed.
class RemoteRank {
 public:
  explicit RemoteRank(const std::function<void(Member&)>& prelude) : pid(::fork()) {
    if (pid != 0) return;
    ::setpgid(0, 0);
    error_of([&] {
      Member member(id, {.rank = 1, .size = 2}, settings);
      prelude(member);
      std::this_thread::sleep_for(30s);
    });
    ::_exit(1);
  }
  RemoteRank(const RemoteRank&) = delete;
  RemoteRank& operator=(const RemoteRank&) = delete;
  ~RemoteRank() {
    ::kill(-pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
  }

  const Id id = Id::create();
  const Settings settings = posing({1});
  const pid_t pid;
};

TEST(Hosts, AKilledRankIsNamedWithinASecondThoughItsChildLives) {
  const RemoteRank remote([](Member& member) {
    if (::fork() != 0) member.meet(meeting);
  });
  Member member(remote.id, {.rank = 0, .size = 2}, remote.settings);
  member.meet(meeting);
  ::kill(remote.pid, SIGKILL);
  const Clock::time_point start = Clock::now();
  EXPECT_THAT(error_of([&] { member.meet(meeting); }), HasSubstr("rank 1 died"));
  EXPECT_LT(Clock::now() - start, 1s);
}

TEST(Hosts, AStoppedRankDoesNotHoldUpOneThatCloses) {
  const RemoteRank remote([](Member& member) { member.meet(meeting); });
  Clock::time_point start;
  {
    Member member(remote.id, {.rank = 0, .size = 2}, remote.settings);
    member.meet(meeting);
    ::kill(remote.pid, SIGSTOP);
    start = Clock::now();
    member.close_ledger();
    member.check();
  }
  EXPECT_LT(Clock::now() - start, 3s);
}

}  // namespace
}  // namespace peerloom::group
