// A failure that surfaces while calls are still enqueued.

#include "backend/device.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(EnqueuedFailure, device_modes);

TEST_P(EnqueuedFailure, IsThrownOnlyOnceTheKernelsAreDoneWithTheirBuffers) {
  run(2, [](Group& group, Rank& rank) {
    const DeviceArray<float> data(group, {1});
    group.all_reduce(data, data);
    rank.meet();
    if (group.rank() == 0) {
      const auto enqueue = [&] { group.all_reduce(data, data, Reduce::sum, {.stream = group.stream()}); };
      for (int i = 0; i < 300; ++i) enqueue();
      const auto end = backend::open(backend(), group.device().index()).accelerator()->create_event();
      end->record(group.stream());
      group.abort("a test");
      EXPECT_TRUE(throws<Aborted>(enqueue));
      EXPECT_TRUE(end->reached());
    }
    rank.meet();
    EXPECT_FALSE(group.status().ok());
  });
}

}  // namespace
}  // namespace peerloom::test
