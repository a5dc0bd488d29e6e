// Tensors, peer tensors and their pool.

#include "peerloom/peer_pool.hpp"

#include "base/arithmetic.hpp"
#include "base/names.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(PeerPools, usual_modes);

using enum PeerPool::Part;

TEST(Tensors, HaveTheStridesOfTheirLayout) {
  EXPECT_EQ(strides_of({2, 3, 4, 5}), (Dimensions{60, 20, 5, 1}));
  EXPECT_EQ(strides_of({2, 3, 4, 5}, Layout::channels_last), (Dimensions{60, 1, 15, 3}));
  EXPECT_EQ(strides_of({2, 3, 4, 5, 6}, Layout::channels_last), (Dimensions{360, 1, 90, 18, 3}));
  EXPECT_TRUE(throws<InvalidArgument>([] { strides_of({2, 3}, Layout::channels_last); }, {"3 axes or more"}));
  EXPECT_TRUE(throws<InvalidArgument>([] { strides_of({INT64_MAX, INT64_MAX}); }, {"no tensor can have"}));
  EXPECT_TRUE(throws<InvalidArgument>([] { Dimensions{1, 1, 1, 1, 1, 1, 1}; }, {"up to 6 axes, not 7"}));
}

TEST(Tensors, AreSliced) {
  std::array<float, 12> memory{};
  const Tensor whole = Tensor::of(memory.data(), {3, 4});
  const Tensor part = whole.slice(0, 1, 2).slice(-1, 3, 1);
  EXPECT_EQ(part.data, &memory[7]);
  EXPECT_EQ(part.shape, (Dimensions{2, 1}));
  EXPECT_TRUE(throws<InvalidArgument>([&] { whole.slice(0, 2, 2); }, {"[3, 4] has no 2 positions from 2"}));
}

TEST_P(PeerPools, GiveEachRankAViewOfEveryPeersTensorInEveryType) {
  run(3, [](Group& group, Rank& rank) {
    PeerPool pool(group, 0, 8 * kib);
    for (const DataType type : values_of<DataType>()) {
      const PeerTensor tensor = pool.allocate(dynamic_part, type, {1, 3, 2, 5}, Layout::channels_last);
      const auto bytes_of = [&](const Tensor& view) {
        return std::span(static_cast<std::uint8_t*>(view.data), 30 * size_of(type));
      };
      const auto mark = [&](int owner) {
        return std::vector(30 * size_of(type),
                           static_cast<std::uint8_t>(16 * owner + static_cast<int>(type)));
      };
      upload(group, bytes_of(tensor.local()), mark(group.rank()));
      rank.meet();
      for (int peer = 0; peer < group.size(); ++peer) {
        const Tensor view = tensor.peer(peer);
        EXPECT_EQ(address_of(view.data) % 256, 0U);
        EXPECT_EQ(view.strides, (Dimensions{30, 1, 15, 3}));
        EXPECT_EQ(download(group, bytes_of(view)), mark(peer));
      }
    }
  });
}

TEST_P(PeerPools, RewindOnlyTheirDynamicPartAndSayWhenTheyRunOut) {
  run(2, [](Group& group) {
    PeerPool pool(group, 500, 1024);
    const auto take = [&](PeerPool::Part part, std::int64_t count) {
      return address_of(pool.allocate(part, DataType::float32, {count}).local().data);
    };
    const std::uintptr_t first = take(static_part, 1);
    EXPECT_EQ(take(dynamic_part, 65), first + 512);
    EXPECT_TRUE(
        throws<OutOfMemory>([&] { take(dynamic_part, 129); },
                            {"dynamic part has 512 of its 1024 bytes left", "float32 [129] takes 768"}));
    EXPECT_EQ(take(dynamic_part, 128), first + 1024);
    pool.reset();
    EXPECT_EQ(pool.used(dynamic_part), 0U);
    EXPECT_EQ(take(dynamic_part, 256), first + 512);
    EXPECT_EQ(take(static_part, 64), first + 256);
    EXPECT_TRUE(throws<OutOfMemory>([&] { take(static_part, 1); }, {"static part has 0 of its 512"}));
    EXPECT_TRUE(throws<OutOfMemory>([&] { PeerPool(group, SIZE_MAX, SIZE_MAX); }));
    EXPECT_TRUE(throws<Mismatch>(
        [&] { PeerPool(group, group.rank() == 0 ? 256 : 512, group.rank() == 0 ? 512 : 256); },
        {"256 static and 512 dynamic", "512 and 256"}));
  });
}

TEST_P(PeerPools, TakeAnyStridesAndTheirTensorsOutliveThem) {
  run(1, [](Group& group) {
    const PeerTensor tensor =
        PeerPool(group, 4 * kib, 0).allocate(static_part, DataType::int32, {3, 2}, {-100, 7});
    const std::size_t offset = address_of(tensor.local().data) - address_of(tensor.window().local());
    EXPECT_EQ(offset, 1024U);
    EXPECT_EQ(download(group, std::span(static_cast<int*>(tensor.local().data) - 200, 208)),
              std::vector<int>(208));
    const auto view_at = [&](std::size_t at) {
      PeerTensor(tensor.window(), at, DataType::int32, {3, 2}, {-100, 7});
    };
    view_at(800);
    EXPECT_TRUE(throws<InvalidArgument>([&] { view_at(796); }, {"does not lie within"}));
    EXPECT_TRUE(
        throws<InvalidArgument>([&] { view_at(tensor.window().bytes() - 28); }, {"does not lie within"}));
    EXPECT_TRUE(throws<InvalidArgument>([&] { view_at(802); }, {"not aligned"}));
    EXPECT_TRUE(throws<InvalidArgument>([&] { tensor.peer(1); }, {"no rank 1"}));
  });
}

}  // namespace
}  // namespace peerloom::test
