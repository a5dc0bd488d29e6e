// Windows onto memory that is in another window already, or that is shorter than its pages.

#include <vector>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(OverlappingWindows, usual_modes);

TEST_P(OverlappingWindows, APutThatCouldMeanTwoPlacesIsRefused) {
  run(2, [](Group& group) {
    const Symmetric<int> whole = group.allocate<int>(64);
    const Symmetric<int> agreeing(group.rendezvous(&whole.local()[32], 4 * sizeof(int)));
    const Symmetric<int> shifted(group.rendezvous(&whole.local()[8 * group.rank()], 4 * sizeof(int)));
    const std::vector<int> values(4, group.rank() + 1);
    const DeviceArray<int> source(group, values);
    const int peer = 1 - group.rank();
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.put(shifted.local(), source, peer); }, {"two windows"}));
    group.put(agreeing.local(), source, peer);
    group.barrier();
    EXPECT_EQ(download(group, agreeing.local()), std::vector<int>(4, peer + 1));
    EXPECT_EQ(download(group, whole.local().first(32)), std::vector<int>(32, 0));
  });
}

TEST_P(OverlappingWindows, AWindowCannotReachPastTheBytesThatWereAskedFor) {
  run(2, [](Group& group) {
    const Buffer buffer = group.device().allocate(100);
    EXPECT_TRUE(throws<InvalidArgument>([&] { group.rendezvous(buffer.data(), 101); }, {"100 bytes"}));
    EXPECT_EQ(group.rendezvous(buffer.data(), 100).bytes(), 100);
  });
}

}  // namespace
}  // namespace peerloom::test
