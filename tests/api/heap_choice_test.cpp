// What is refused before any SHMEM library is loaded. tests/shmem has the rest.

#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(HeapChoice, std::array{cpu_threads});

TEST_P(HeapChoice, MustSuitTheBackend) {
  options().heap = Heap::nvshmem;
  launch(2, [](Rank& rank) {
    EXPECT_TRUE(throws<InvalidArgument>([&] { rank.join(); }, {"nvshmem", "cuda", "not cpu"}));
  });
}

TEST_P(HeapChoice, MustBeTheSameOnAllRanks) {
  launch(2, [](Rank& rank) {
    rank.options().heap = rank.number() == 0 ? Heap::native : Heap::openshmem;
    EXPECT_TRUE(throws<Mismatch>([&] { rank.join(); }, {"rank 0 has native", "rank 1 has openshmem"}));
  });
}

TEST_P(HeapChoice, AThreadCannotBeAPe) {
  options().heap = Heap::openshmem;
  launch(2, [](Rank& rank) {
    EXPECT_TRUE(throws<InvalidArgument>([&] { rank.join(); }, {"ranks 0 and 1 are threads"}));
  });
}

}  // namespace
}  // namespace peerloom::test
