// Messages far larger than the staging area, up to where 32-bit counts overflow.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/names.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/memory_in_use.hpp"
#include "support/trial.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(LargeMessages, thread_modes);

using Bytes = std::vector<std::uint8_t>;

/// A message is this repeated, so that the host needs no second copy of it. The length is a prime.
Bytes pattern(std::uint32_t factor) {
  Bytes bytes(1'048'573);
  for (std::uint32_t i = 0; i < bytes.size(); ++i) bytes[i] = factor * ((i * 2'654'435'761U) >> 24);
  return bytes;
}

void fill(Group& group, std::span<std::uint8_t> message, const Bytes& period) {
  for (std::size_t at = 0; at < message.size(); at += period.size()) {
    const std::size_t count = std::min(period.size(), message.size() - at);
    group.copy(message.subspan(at, count), std::span(period).first(count));
  }
}

testing::AssertionResult repeats(Group& group, std::span<std::uint8_t> message, const Bytes& period) {
  Bytes found(period.size());
  for (std::size_t at = 0; at < message.size(); at += period.size()) {
    found.resize(std::min(period.size(), message.size() - at));
    group.copy(found, message.subspan(at, found.size()));
    if (!std::equal(found.begin(), found.end(), period.begin())) {
      return testing::AssertionFailure() << "wrong within a mebibyte after element " << at;
    }
  }
  return testing::AssertionSuccess();
}

TEST_P(LargeMessages, AnOddCountOfMillionsIsExact) {
  constexpr std::size_t count = 10'556'587;
  run(3, [](Group& group) {
    Trial trial(group, count * sizeof(float));
    for (const Memory memory : memories) {
      for (const Collective collective : values_of<Collective>()) {
        const Call call{.collective = collective, .count = count / most_blocks(collective, 3), .root = 2};
        EXPECT_TRUE(trial.run(call.in(memory)));
      }
      EXPECT_TRUE(trial.run(Call{.count = count, .scaling = Scaling::element}.in(memory)));
    }
  });
}

TEST_P(LargeMessages, MoreThanTwoToTheThirtyOneElementsAreExact) {
  constexpr std::size_t count = (std::size_t{1} << 31) + 3 * mib + 5;
  options().timeout = std::chrono::seconds(150);
  run(2, [](Group& group) {
    const Bytes guard(kib, 0x5a + group.rank());
    const Buffer buffer = group.device().allocate(count + guard.size());
    const std::span message(static_cast<std::uint8_t*>(buffer.data()), count);
    const std::span beyond(message.data() + count, guard.size());
    upload(group, beyond, guard);
    fill(group, message, pattern(1 + group.rank()));

    group.all_reduce(message, message);
    EXPECT_TRUE(repeats(group, message, pattern(3))) << "in plain memory";
    const Window window = group.rendezvous(buffer.data(), buffer.bytes());
    group.all_reduce(message, message);
    EXPECT_TRUE(repeats(group, message, pattern(6))) << "in symmetric memory";
    group.reduce(message, message, Reduce::sum, 1);
    group.broadcast(message, message, 1);
    EXPECT_TRUE(repeats(group, message, pattern(12))) << "by way of a root";
    EXPECT_EQ(download(group, beyond), guard);
  });
}

TEST_P(LargeMessages, TakeAtMostSixtyFourMebibytesARankOfStaging) {
  launch(2, [](Rank& rank) {
    const Buffer buffer = Device(backend()).allocate(256 * mib);
    const std::span message(static_cast<std::uint8_t*>(buffer.data()), buffer.bytes());
    Group alone = Group::from_id(Id::create(), 0, 1, rank.options());
    fill(alone, message, pattern(1 + rank.number()));
    rank.meet();
    const std::int64_t before = memory_in_use(backend());
    rank.meet();

    Group group = rank.join();
    group.all_reduce(message, message);
    rank.meet();
    EXPECT_LE(memory_in_use(backend()) - before, static_cast<std::int64_t>(64 * mib) * rank.size());
    EXPECT_TRUE(repeats(group, message, pattern(3)));
    rank.meet();
  });
}

}  // namespace
}  // namespace peerloom::test
