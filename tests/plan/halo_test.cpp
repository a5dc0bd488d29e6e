// The geometry of halos, with no ranks: schedules are carried out here byte by byte.

#include <gmock/gmock.h>

#include <map>
#include <tuple>

#include "peerloom/error.hpp"
#include "plan/halo/schedule.hpp"
#include "support/tile.hpp"

namespace peerloom::plan::halo {
namespace {

using test::Domain;
using test::Tile;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::uint8_t& byte_of(const Tensor& tensor, const Face& face, std::size_t offset) {
  std::int64_t place = face.start;
  for (unsigned axis = 0; axis < face.axes; offset /= face.extents[axis++])
    place += static_cast<std::int64_t>(offset % face.extents[axis]) * face.strides[axis];
  return static_cast<std::uint8_t*>(tensor.data)[place];
}

/// All ranks' parts in one call. The adjoint's elements are bytes.
void carry_out(const Domain& domain, Operation operation, const std::vector<Tensor>& tensors) {
  const bool adjoint = operation == Operation::adjoint;
  std::vector<Schedule> schedules;
  std::map<std::pair<int, std::size_t>, std::pair<std::uint64_t, std::vector<std::uint8_t>>> sent;
  for (const Tensor& tensor : tensors) {
    const Grid grid(domain.grid, domain.corners, static_cast<int>(schedules.size()), domain.ranks());
    for (const Step& step : schedules.emplace_back(make_schedule(grid, operation, {&tensor, 1})).steps) {
      if (!step.out) continue;
      const Side& out = *step.out;
      ASSERT_EQ(step.kind == Step::Kind::remote, out.link.peer != grid.rank());
      ASSERT_TRUE(step.kind != Step::Kind::remote || grid.share(out.link.index) > 0);
      std::vector<std::uint8_t> bytes(out.bytes);
      for (std::size_t i = 0; i < out.layers * out.bytes; ++i) {
        bytes[i % out.bytes] += byte_of(tensor, out.face, i);
        if (adjoint) byte_of(tensor, out.face, i) = 0;
      }
      sent[{out.link.peer, out.link.peers_index}] = {out.label.signature, bytes};
    }
  }
  for (std::size_t rank = 0; rank < tensors.size(); ++rank) {
    std::map<const std::uint8_t*, const Step*> unordered;
    for (const Step& step : schedules[rank].steps) {
      if (step.follows_all) unordered.clear();
      if (!step.in) continue;
      const Side& in = *step.in;
      const bool clears = step.kind == Step::Kind::clear;
      const auto message = sent.extract({static_cast<int>(rank), in.link.index});
      ASSERT_EQ(message.empty(), clears);
      ASSERT_TRUE(clears || (message.mapped().first == in.label.signature &&
                             message.mapped().second.size() == in.bytes));
      for (std::size_t i = 0; i < in.bytes; ++i) {
        std::uint8_t& byte = byte_of(tensors[rank], in.face, i);
        ASSERT_TRUE(unordered.emplace(&byte, &step).second)
            << "two steps that may run at once write one byte";
        byte = clears ? 0 : message.mapped().second[i] + (adjoint ? byte : 0);
      }
    }
  }
  EXPECT_TRUE(sent.empty());
}

struct Tiles {
  Tiles(const Domain& domain, std::uint64_t seed) {
    for (int rank = 0; rank < domain.ranks(); ++rank) {
      storage.push_back(tiles.emplace_back(domain, rank).given(seed));
      tensors.push_back(tiles.back().in(storage.back().data()));
    }
  }

  std::vector<Tile> tiles;
  std::vector<std::vector<std::uint8_t>> storage;
  std::vector<Tensor> tensors;
};

int ranks_for(std::uint64_t seed) { return std::array{1, 2, 3, 4, 6, 8, 12, 27}.at(seed % 8); }

TEST(HaloSchedule, GivesEachRankItsSliceOfThePaddedWholeArray) {
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    const Domain domain = test::random_domain(seed, ranks_for(seed));
    SCOPED_TRACE(describe(domain.shape) + describe(domain.grid, domain.corners));
    Tiles all(domain, seed);
    carry_out(domain, Operation::exchange, all.tensors);
    for (std::size_t rank = 0; rank < all.tiles.size(); ++rank)
      ASSERT_TRUE(all.storage[rank] == all.tiles[rank].exchanged(seed)) << "rank " << rank;
  }
}

TEST(HaloSchedule, OfTheAdjointAddsEachHaloToItsSourceAndClearsIt) {
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    Domain domain = test::random_domain(seed, ranks_for(seed));
    domain.type = DataType::uint8;
    SCOPED_TRACE(describe(domain.shape) + describe(domain.grid, domain.corners));
    Tiles all(domain, seed);
    std::map<std::int64_t, std::uint8_t> sums;
    for (std::size_t rank = 0; rank < all.tiles.size(); ++rank) {
      for (const Tile::Cell& cell : all.tiles[rank].cells())
        sums[cell.source] += all.storage[rank][cell.offset] =
            static_cast<std::uint8_t>(scramble(cell.offset + rank));
    }
    auto due = all.storage;
    carry_out(domain, Operation::adjoint, all.tensors);
    for (std::size_t rank = 0; rank < all.tiles.size(); ++rank) {
      for (const Tile::Cell& cell : all.tiles[rank].cells()) {
        if (cell.source != Tile::untouched) due[rank][cell.offset] = cell.interior ? sums[cell.source] : 0;
      }
      ASSERT_TRUE(all.storage[rank] == due[rank]) << "rank " << rank;
    }
  }
}

Side first_sent(int axis, const Dimensions& shape, Layout layout) {
  const Tensor tensor = Tensor::of<Float16>(nullptr, shape, layout);
  const Grid grid(std::array{HaloAxis{axis, 4, 1, 1, Boundary::periodic}}, true, 1, 4);
  return make_schedule(grid, Operation::exchange, {&tensor, 1}).steps.at(0).out.value();
}

TEST(HaloSchedule, MergesAxesThatAreContiguousTogether) {
  const auto form = [](const Side& side) {
    return std::tuple(side.face.axes, side.face.extents[0], side.face.alignment);
  };
  EXPECT_EQ(form(first_sent(2, {1, 64, 338, 200}, Layout::channels_last)), std::tuple(1, 25'600, 16));
  EXPECT_EQ(form(first_sent(3, {8, 64, 336, 202}, Layout::channels_last)), std::tuple(2, 128, 16));
  EXPECT_EQ(form(first_sent(2, {8, 64, 338, 200}, Layout::row_major)), std::tuple(2, 400, 16));
  EXPECT_EQ(form(first_sent(3, {8, 64, 336, 202}, Layout::row_major)), std::tuple(2, 2, 2));
}

TEST(HaloSchedule, CountsPast32Bits) {
  constexpr std::int64_t row = std::int64_t{5} << 31;
  const Side side = first_sent(0, {10, row}, Layout::row_major);
  EXPECT_EQ(side.bytes, 2 * row);
  EXPECT_EQ(side.face.start, 8 * 2 * row);
}

TEST(HaloGrid, IsFilledInRowMajorOrder) {
  EXPECT_EQ(Grid(std::array{HaloAxis{3, 2}, HaloAxis{0, 3}, HaloAxis{1, 4}}, true, 21, 24).position(),
            (std::vector{1, 2, 1}));
}

TEST(HaloGrid, RefusesWhatCannotBe) {
  const auto refused = [](const std::vector<HaloAxis>& axes, const char* reason) {
    EXPECT_THAT([&] { Grid(axes, true, 0, 4); }, ThrowsMessage<InvalidArgument>(HasSubstr(reason)));
  };
  refused({}, "1 to 3 axes, not 0");
  refused({{0, 4}, {1}, {2}, {3}}, "1 to 3 axes, not 4");
  refused({{0, 2}, {1, 3}}, "the grid has 6 places, but the group has 4 ranks");
  refused({{0, -2}, {1, -2}}, "1 to 4 ranks");
  refused({{1, 2}, {1, 2}}, "axis 1 is given twice");
  refused({{6, 4}}, "no tensor has an axis 6");
  refused({{0, 4, -1}}, "a width is from 0");
  refused({{0, 4, 1, 1, static_cast<Boundary>(9)}}, "a boundary is zero, periodic");
}

TEST(HaloSchedule, RefusesTensorsThatCannotServe) {
  const auto refused = [](const std::vector<HaloAxis>& axes, const Dimensions& shape,
                          const Dimensions& strides, const char* reason) {
    const Tensor tensor{nullptr, DataType::float32, shape, strides};
    EXPECT_THAT(
        [&] {
          make_schedule(Grid(axes, true, 0, 1), Operation::exchange, {&tensor, 1});
        },
        ThrowsMessage<InvalidArgument>(HasSubstr(reason)));
  };
  refused({{2}}, {4, 4}, {4, 1}, "the shape [4, 4] has no axis 2");
  refused({{1}, {-1}}, {4, 4}, {4, 1}, "has its axis 1 twice");
  refused({{0, 1, 3, 2}}, {4, 4}, {4, 1}, "no room along axis 0 for halos of 3 and 2");
  refused({{0}}, {4, 4}, {0, 1}, "share their memory");
  refused({{0}}, {4, 4}, {3, 1}, "share their memory");
  refused({{0}}, {4, -4}, {4, 1}, "no tensor can have the shape [4, -4]");
  refused({{0}}, {4, 4}, {1}, "and the strides [1]");
  refused({{0}}, {4, 4}, {INT64_MIN, 1}, "no tensor can have");
  refused({{0, 1, 2, 2, Boundary::reflect}}, {6}, {1}, "a halo of 2 needs 3 for `reflect`");
  refused({{0, 1, 2, 2, Boundary::periodic}}, {5}, {1}, "an interior of 1 along axis 0");
}

}  // namespace
}  // namespace peerloom::plan::halo
