// No hang: timeouts, aborts and early closes, and what a failed or closed group does afterwards.

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Timeouts, wider_modes);
PEERLOOM_RANK_SUITE(Abort, wider_modes);
PEERLOOM_RANK_SUITE(Close, wider_modes);

/// A call of each kind on `words`, of which there is one for each rank.
std::vector<std::function<void()>> every_call(Group& group, std::span<std::uint64_t> words) {
  const std::span<std::uint64_t> own = words.subspan(group.rank(), 1);
  return {[&] { group.barrier(); },
          [&] { group.split(0); },
          [&] { group.allocate_bytes(8); },
          [&] { group.synchronize(); },
          [=, &group] { group.rendezvous(words.data(), 8); },
          [=, &group] { group.all_reduce(words, words); },
          [=, &group] { group.all_reduce(words.first(0), words.first(0)); },
          [=, &group] { group.all_gather(own, words); },
          [=, &group] { group.reduce_scatter(words, own); },
          [=, &group] { group.put(words.first(1), words.last(1), 0); },
          [=, &group] { group.get(words.first(1), words.last(1), 0); },
          [=, &group] { group.signal(words.data(), Signal::add, 0, 0); },
          [=, &group] { group.wait_signal(words.data(), Compare::equal, 0); }};
}

TEST_P(Timeouts, NameTheRankThatNeverCame) {
  const double timeout = shorten_timeout();
  run(3, [&](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, {1});
    group.all_reduce(data, data);
    rank.post(Event::ready);
    rank.meet();
    if (group.rank() == 1) rank.await_end(0);
    EXPECT_TRUE(throws<Timeout>([&] { group.all_reduce(data, data); }, {"rank 1"}));
    EXPECT_GT(rank.seconds_since(Event::ready), 0.9 * timeout);
  });
}

TEST_P(Timeouts, EndAWaitOnTheHost) {
  shorten_timeout();
  run(4, [](Group& group, Rank& rank) {
    if (group.rank() % 2 == 1) rank.await_end(0);
    EXPECT_TRUE(throws<Timeout>([&] { group.allocate_bytes(8); }, {"ranks 1 and 3"}));
  });
}

TEST_P(Timeouts, EndAWaitForASignal) {
  shorten_timeout();
  run(1, [](Group& group) {
    const Symmetric<std::uint64_t> word = group.allocate<std::uint64_t>(1);
    const auto wait = [&] {
      group.wait_signal(word.local().data(), Compare::equal, 1, group.stream());
      group.synchronize();
    };
    EXPECT_TRUE(throws<Timeout>(wait, {"signal"}));
  });
}

TEST_P(Timeouts, CanBeShortenedUnderAWait) {
  run(1, [](Group& group) {
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.set_timeout(std::chrono::seconds(0)); }, {"positive"}));
    const Symmetric<std::uint64_t> word = group.allocate<std::uint64_t>(1);
    const std::jthread other([&] {
      linger();
      group.set_timeout(std::chrono::milliseconds(125));
    });
    EXPECT_TRUE(
        throws<Timeout>([&] { group.wait_signal(word.local().data(), Compare::equal, 1); }, {"0.125 s"}));
  });
}

TEST_P(Timeouts, PassToLaterSubgroups) {
  run(1, [](Group& group) {
    group.set_timeout(std::chrono::seconds(77));
    EXPECT_EQ(group.split(0)->timeout().count(), 77);
  });
}

TEST_P(Timeouts, DoNotCountTheTimeBetweenCalls) {
  const double timeout = shorten_timeout();
  run(2, [&](Group& group) {
    EXPECT_EQ(sum_over(group, 1), 2);
    std::this_thread::sleep_for(std::chrono::duration<double>(1.2 * timeout));
    EXPECT_EQ(sum_over(group, 2), 4);
  });
}

TEST_P(Abort, EndsThePeersWaitsAndGivesTheReason) {
  run(3, [](Group& group, Rank& rank) {
    const Symmetric<std::uint64_t> word = group.allocate<std::uint64_t>(1);
    group.wait_signal(word.local().data(), Compare::equal, 0);
    group.barrier();
    rank.meet();
    const auto wait = [&] {
      if (group.rank() == 0) return group.wait_signal(word.local().data(), Compare::equal, 1);
      if (group.rank() == 2) {
        linger();
        group.abort("the loss is not finite");
      }
      group.barrier();
    };
    EXPECT_TRUE(throws<Aborted>(wait, {"rank 2", "the loss is not finite"}));
  });
}

TEST_P(Abort, MayComeFromAnotherThread) {
  run(1, [](Group& group) {
    const Symmetric<std::uint64_t> word = group.allocate<std::uint64_t>(1);
    group.wait_signal(word.local().data(), Compare::equal, 0);
    const std::jthread watchdog([&] {
      linger();
      EXPECT_TRUE(group.status().ok());
      group.abort(std::string(100'000, 'x'));
    });
    EXPECT_TRUE(throws<Aborted>([&] { group.wait_signal(word.local().data(), Compare::equal, 1); }, {"xxx"}));
  });
}

TEST_P(Abort, EveryLaterCallOnEveryRankThrowsTheFirstFailure) {
  run(2, [](Group& group, Rank& rank) {
    const Symmetric<std::uint64_t> words = group.allocate<std::uint64_t>(2);
    rank.meet();
    if (group.rank() == 1) group.abort("first");
    ASSERT_TRUE(eventually([&] { return !group.status().ok(); }));
    group.abort("second");
    for (const auto& call : every_call(group, words.local()))
      EXPECT_TRUE(throws<Aborted>(call, {"rank 1", "first"}));
  });
}

TEST_P(Abort, CallsTheCallbackOnceOnEachRank) {
  launch(3, [](Rank& rank) {
    std::atomic<int> calls = 0;
    rank.options().on_failure = [&](const Error& error) {
      EXPECT_NE(dynamic_cast<const Aborted*>(&error), nullptr) << error.what();
      ++calls;
    };
    {
      Group group = rank.join();
      rank.meet();
      if (group.rank() > 0) group.abort("two at once");
      EXPECT_TRUE(eventually([&] { return calls > 0; }));
      EXPECT_TRUE(throws<Aborted>([&] { group.barrier(); }));
      linger(std::chrono::milliseconds(250));
    }
    EXPECT_EQ(calls, 1);
  });
}

TEST_P(Close, WhilePeersStillCallIsALostPeer) {
  run(3, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, {1});
    group.all_reduce(data, data);
    rank.meet();
    if (group.rank() == 1) return;
    EXPECT_TRUE(throws<PeerLost>([&] { group.all_reduce(data, data); }, {"rank 1"}));
  });
}

TEST_P(Close, AfterTheLastCallHarmsNobody) {
  options().on_failure = [](const Error& error) { ADD_FAILURE() << error.what(); };
  run(3, [](Group& group, Rank& rank) {
    const Symmetric<std::uint64_t> word = group.allocate<std::uint64_t>(1);
    group.barrier();
    if (group.rank() == 0) return;
    rank.await_end(0);
    if (group.rank() == 1) {
      linger(std::chrono::milliseconds(400));
      group.signal(word.local().data(), Signal::set, 1, 2);
    } else {
      group.wait_signal(word.local().data(), Compare::equal, 1);
    }
    EXPECT_TRUE(group.status().ok());
  });
}

TEST_P(Close, WaitsForEnqueuedCalls) {
  launch(2, [](Rank& rank) {
    Group group = rank.join();
    Group alone = Group::from_id(Id::create(), 0, 1, rank.options());
    const DeviceArray<float> data(alone, {1});
    group.all_reduce(data, data);
    if (group.rank() == 1) linger();
    group.all_reduce(data, data, Reduce::sum, {.stream = group.stream()});
    group.close();
    EXPECT_EQ(data.values()[0], 4);
  });
}

TEST_P(Close, ThrowsAFailureThatNoCallHasThrown) {
  run(2, [](Group& group, Rank& rank) {
    rank.meet();
    if (group.rank() == 0) group.abort("unheard");
    rank.meet();
    EXPECT_TRUE(throws<Aborted>([&] { group.close(); }, {"unheard"}));
  });
}

TEST_P(Close, MakesEveryLaterCallAnError) {
  run(2, [](Group& group) {
    const Symmetric<std::uint64_t> words = group.allocate<std::uint64_t>(2);
    const auto calls = every_call(group, words.local());
    group.close();
    for (const auto& call : calls) EXPECT_TRUE(throws<Error>(call, {"closed"}));
  });
}

TEST_P(Close, HappensToAGroupThatIsAssignedOver) {
  launch(2, [](Rank& rank) {
    Group group = rank.join();
    Group next = *group.split(0, -group.rank());
    if (rank.number() == 0) {
      group = std::move(next);
      EXPECT_EQ(group.rank(), 1);
      EXPECT_EQ(sum_over(group, 1), 2);
    } else {
      EXPECT_TRUE(throws<PeerLost>([&] { group.barrier(); }, {"rank 0"}));
      EXPECT_EQ(sum_over(next, 1), 2);
    }
  });
}

}  // namespace
}  // namespace peerloom::test
