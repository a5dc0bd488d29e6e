// Two groups, or two streams, in use at once.

#include <array>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "backend/device.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(Concurrency, usual_modes);
PEERLOOM_RANK_SUITE(DeviceConcurrency, device_modes);

const std::array small_and_large = {Call{.count = 100}, Call{.count = 400'001},
                                    Call{.count = 400'001}.in(Memory::symmetric)};

/// A first call of a kind waits on the host for the peers, which would impose an order.
void warm_up(Trial& trial) {
  for (const Call& call : small_and_large) EXPECT_TRUE(trial.run(call));
}

std::unique_ptr<backend::Queue> new_queue(const Group& group) {
  return backend::open(group.device().backend(), group.device().index()).create_queue();
}

TEST_P(Concurrency, TwoGroupsRunOnTwoThreadsOfEachRank) {
  run(3, [](Group& first) {
    std::optional<Group> second = first.split(0, -first.rank());
    std::array trials = {Trial(first, 2 * mib, 1), Trial(*second, 2 * mib, 2)};
    const auto work = [](Trial& trial, std::size_t start) {
      for (std::size_t i = start; i < start + 30; ++i) EXPECT_TRUE(trial.run(small_and_large[i % 3]));
    };
    const std::jthread other([&] { EXPECT_NO_THROW(work(trials[1], 1)); });
    work(trials[0], 0);
  });
}

TEST_P(Concurrency, OneGroupTakesCallsOnTwoStreams) {
  run(3, [](Group& group) {
    const std::array queues = {new_queue(group), new_queue(group)};
    std::array trials = {Trial(group, 2 * mib, 1), Trial(group, 2 * mib, 2), Trial(group, 2 * mib, 3)};
    warm_up(trials[0]);
    for (std::size_t round = 0; round < 9; ++round) {
      for (std::size_t i = 0; i < 3; ++i) trials[i].prepare(small_and_large[(round + i * (round / 3)) % 3]);
      // The ranks need not agree on which stream takes which call.
      for (std::size_t i = 0; i < 3; ++i) trials[i].call(queues[(i + group.rank()) % 2]->stream());
      group.synchronize();
      for (Trial& trial : trials) EXPECT_TRUE(trial.check());
    }
  });
}

TEST_P(Concurrency, ACallTakesItsPlaceInTheOrderOfItsStream) {
  run(2, [](Group& group) {
    constexpr std::size_t count = 400'001;
    const std::unique_ptr<backend::Queue> queue = new_queue(group);
    const DeviceArray<float> source(group, std::vector<float>(count, 1));
    const DeviceArray<float> data(group, std::vector<float>(count));
    const DeviceArray<float> result(group, std::vector<float>(count));
    group.all_reduce(data, data);
    if (group.rank() == 1) linger();
    group.copy(data, source, queue->stream());
    group.all_reduce(data, data, Reduce::sum, {.stream = queue->stream()});
    group.copy(result, data, queue->stream());
    group.synchronize(queue->stream());
    EXPECT_EQ(result.values(), std::vector<float>(count, 2));
  });
}

TEST_P(DeviceConcurrency, RanksMayEnqueueOnTwoGroupsInOppositeOrders) {
  for (const int size : {2, on_sycl() ? 3 : 8}) {
    run(size, [](Group& first) {
      std::optional<Group> second = first.split(0);
      const std::array groups = {&first, &*second};
      std::array trials = {Trial(first, 2 * mib, 1), Trial(*second, 2 * mib, 2)};
      for (Trial& trial : trials) warm_up(trial);
      for (const Call& call : small_and_large) {
        for (Trial& trial : trials) trial.prepare(call);
        for (const int i : {first.rank() % 2, 1 - first.rank() % 2}) trials[i].call(groups[i]->stream());
        for (Group* group : groups) group->synchronize();
        for (Trial& trial : trials) EXPECT_TRUE(trial.check());
      }
    });
  }
}

TEST_P(DeviceConcurrency, AWarmCallWithAStreamReturnsBeforeThePeersCome) {
  run(2, [](Group& group, Rank& rank) {
    Trial trial(group, 2 * mib);
    warm_up(trial);
    trial.prepare(small_and_large[1]);
    if (group.rank() == 1) rank.await(Event::done);
    trial.call(group.stream());
    rank.post(Event::done);
    group.synchronize();
    EXPECT_TRUE(trial.check());
  });
}

}  // namespace
}  // namespace peerloom::test
