// A call that is made again with the same arguments, after what it depends on has changed.

#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(RepeatedCall, std::array{cpu_processes, cuda_threads});

// In both tests rank 1 names the algorithm that rank 0 should come to, so any other is a mismatch.

TEST_P(RepeatedCall, FollowsItsBufferIntoAWindowAndOutOfIt) {
  run(2, [](Group& group) {
    constexpr std::size_t count = 2 * mib + 1;
    const Buffer buffer = group.device().allocate(count * sizeof(int));
    const std::span data(static_cast<int*>(buffer.data()), count);
    const auto expect = [&](std::string_view algorithm) {
      group.copy(data, std::vector<int>(count, group.rank() + 1));
      group.all_reduce(data, data, Reduce::sum, {.algorithm = group.rank() == 1 ? algorithm : ""});
      EXPECT_EQ(download(group, data), std::vector<int>(count, 3));
    };
    expect("two_shot_staged");
    {
      const Window window = group.rendezvous(data.data(), data.size_bytes());
      expect("two_shot_direct");
      expect("two_shot_direct");
    }
    expect("two_shot_staged");
  });
}

TEST_P(RepeatedCall, FollowsANewDefault) {
  run(2, [](Group& group) {
    const DeviceArray<int> data(group, {1});
    group.all_reduce(data, data);
    group.set_default(Collective::all_reduce, "two_shot_staged");
    group.all_reduce(data, data, Reduce::sum, {.algorithm = group.rank() == 1 ? "two_shot_staged" : ""});
    EXPECT_EQ(data.values(), std::vector<int>{4});
  });
}

TEST_P(RepeatedCall, CanBePreparedWithNoDataMoved) {
  run(2, [](Group& group) {
    const DeviceArray<int> data(group, {group.rank() + 1});
    const CollectiveCall call{.input = data, .output = data, .op = Reduce::max};
    EXPECT_FALSE(group.is_prepared(call));
    group.prepare(call);
    EXPECT_TRUE(group.is_prepared(call));
    EXPECT_EQ(data.values(), std::vector<int>{group.rank() + 1});
    group.run(call);
    EXPECT_TRUE(group.idle());
    EXPECT_EQ(data.values(), std::vector<int>{2});
    EXPECT_THROW(group.is_prepared({.collective = Collective::reduce, .input = data, .root = 2}),
                 InvalidArgument);
    EXPECT_THROW(group.run({.collective = static_cast<Collective>(99)}), InvalidArgument);
  });
}

}  // namespace
}  // namespace peerloom::test
