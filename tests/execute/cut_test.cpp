#include "execute/cut.hpp"

#include <gtest/gtest.h>

#include "algorithms/catalog.hpp"
#include "peerloom/error.hpp"

namespace peerloom::execute {
namespace {

constexpr Room room{.scratch_bytes = 512 << 10,
                    .packet_bytes = 64 << 10,
                    .replicas = 16,
                    .grain = 4096,
                    .staged_piece = 64 << 10};

TEST(Cut, CoversTheMessageWithinTheRoom) {
  for (const algorithms::Algorithm& algorithm : algorithms::catalog()) {
    for (const int ranks : {1, 2, 7, 64}) {
      const Footprint plan(algorithm.build(ranks));
      for (std::size_t bytes = 0; bytes < std::size_t{1} << 40; bytes = bytes * 3 + 1) {
        SCOPED_TRACE(testing::Message()
                     << algorithm.name << ", " << ranks << " ranks, " << bytes << " bytes");
        const Cut cut = cut_message(plan, bytes, room);
        ASSERT_GE(cut.chunk_bytes * plan.split, bytes);
        ASSERT_GE(cut.calls * cut.span(), cut.chunk_bytes);
        ASSERT_EQ(cut.piece % piece_unit, 0);
        ASSERT_LE(cut.piece, std::size_t{1} << 30);
        ASSERT_LE(cut.replicas, room.replicas);
        ASSERT_LE(plan.scratch_chunks * cut.replicas * cut.piece, room.scratch_bytes);
        ASSERT_LE(plan.packet_chunks * cut.replicas * cut.piece, room.packet_bytes);
        ASSERT_TRUE(plan.packet_chunks == 0 ? cut.calls == 1 : cut.rounds == 1);
      }
    }
  }
}

TEST(Cut, RefusesAPlanThatCannotFit) {
  plan::Plan plan;
  plan.scratch_chunks = 1 << 20;
  EXPECT_THROW(cut_message(Footprint(plan), 16, room), InvalidArgument);
}

TEST(Cut, TakesThePieceThatAPlanAsksFor) {
  plan::Plan plan{.name = "", .scratch_chunks = 1, .steps = {}};
  const Room ample{.scratch_bytes = 1 << 20, .staged_piece = 64 << 10};
  EXPECT_EQ(cut_message(Footprint(plan), 4 << 20, ample).piece, 64U << 10);
  for (const auto& [wish, piece] :
       {std::pair(1, 128U), std::pair(256 << 10, 256U << 10), std::pair(1 << 30, 1U << 20)}) {
    plan.piece_bytes = wish;
    EXPECT_EQ(cut_message(Footprint(plan), 4 << 20, ample).piece, piece);
  }
}

}  // namespace
}  // namespace peerloom::execute
