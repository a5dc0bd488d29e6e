#include "group/transport/transport.hpp"

#include <gtest/gtest.h>

#include <array>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

#include "backend/cpu/device.hpp"
#include "group/heap.hpp"
#include "group/wait.hpp"

namespace peerloom::group {
namespace {

using Body = std::function<void(Member&, Transport&, const Region&)>;

constexpr std::size_t words = 300'000;

/// Two ranks that pose as a host each, with a region.
void run_pair(bool always_rma, const Body& body) {
  Settings settings;
  settings.timeout = std::chrono::seconds(30);
  settings.pose_hosts = {1};
  const Id id = Id::create();
  const auto run_rank = [&](int rank) {
    Member member(id, {.rank = rank, .size = 2}, settings);
    const auto transport = Transport::open(member, Space::host, always_rma);
    const auto heap = std::make_shared<SymmetricHeap>(
        member, backend::cpu::host(), make_provider(member, backend::cpu::host()), Stream(), transport.get());
    body(member, *transport, *heap->allocate_private(words * 8));
  };
  const std::jthread other([&] { EXPECT_NO_THROW(run_rank(1)); });
  EXPECT_NO_THROW(run_rank(0));
}

using Transports = testing::TestWithParam<bool>;
INSTANTIATE_TEST_SUITE_P(, Transports, testing::Bool(),
                         [](const auto& rma) { return rma.param ? "rma" : "messages"; });

TEST_P(Transports, LandDataBeforeTheWordThatFollowsIt) {
  run_pair(GetParam(), [](Member& member, Transport& transport, const Region& region) {
    auto* const own = reinterpret_cast<std::uint64_t*>(region.local);
    std::byte* const peers = region.peers[member.rank() == 0 ? 1 : 0];
    std::uint64_t turn = 0;
    for (const std::size_t count : {1, 1'023, 1'024, 8'064, 8'065, 299'999}) {
      std::vector<std::uint64_t> given(count);
      std::iota(given.begin(), given.end(), ++turn << 32);
      ASSERT_TRUE(transport.put(
          {peers + 8, std::as_bytes(std::span(given)), std::array{FarUpdate{peers, 1, Signal::add}}}));
      await(member, {}, [&] { return std::atomic_ref(own[0]).load() == turn; });
      EXPECT_TRUE(std::equal(given.begin(), given.end(), own + 1)) << count;

      std::vector<std::uint64_t> back(count);
      member.meet({.kind = Call::Kind::meet});
      ASSERT_TRUE(transport.get(std::as_writable_bytes(std::span(back)), peers + 8));
      EXPECT_TRUE(back == given) << count;
      member.meet({.kind = Call::Kind::meet});
    }
  });
}

TEST(Transport, FailsTheGroupOnAPutPastARegion) {
  run_pair(false, [](Member& member, Transport& transport, const Region& region) {
    const std::array<std::byte, 9> data{};
    if (member.rank() == 0) {
      EXPECT_FALSE(
          transport.put({.to = region.peers[1] + region.bytes - 8, .data = data, .confirmed = true}));
    }
    EXPECT_THROW(member.meet({.kind = Call::Kind::meet}), GroupFailure);
    EXPECT_NE(std::string(member.board().failure().text.data()).find("outside every window"),
              std::string::npos);
  });
}

/// Says at its end whether the memory is still there, which a GPU's landing may have copies under way to.
class WatchfulLanding final : public Landing {
 public:
  WatchfulLanding(std::weak_ptr<backend::Memory> memory, std::promise<bool>& kept)
      : memory_(std::move(memory)), kept_(kept) {}
  WatchfulLanding(const WatchfulLanding&) = delete;
  WatchfulLanding& operator=(const WatchfulLanding&) = delete;
  ~WatchfulLanding() override { kept_.set_value(!memory_.expired()); }

  void write(std::byte* /*to*/, std::span<const std::byte> /*data*/) override {}
  void update(std::uint64_t* /*word*/, Signal /*op*/, std::uint64_t /*value*/) override {}
  void settle() override {}
  std::span<const std::byte> read(std::span<const std::byte> data) override { return data; }

 private:
  std::weak_ptr<backend::Memory> memory_;
  std::promise<bool>& kept_;
};

TEST(Transport, OfAFailedGroupKeepsWhatAPeerHoldsUntilItsLandingHasEnded) {
  std::promise<bool> kept;
  std::future<bool> outcome = kept.get_future();
  run_pair(false, [&](Member& member, Transport& transport, const Region& region) {
    if (member.rank() == 1)
      transport.set_landing(std::make_unique<WatchfulLanding>(region.memory.front(), kept));
    std::ignore = attempt(member.rank(), [&] { member.meet({.kind = Call::Kind::meet}); });
    if (member.rank() == 1) return member.fail({Failure::Kind::device, "on purpose"});
    EXPECT_TRUE(outcome.get());
  });
}

}  // namespace
}  // namespace peerloom::group
