// Options in code and settings in the environment.

#include <chrono>
#include <cmath>
#include <string>

#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/scoped_variable.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

PEERLOOM_RANK_SUITE(ChosenBackend, thread_modes);

testing::AssertionResult is_refused(const char* name, const char* value,
                                    std::vector<std::string> phrases = {}) {
  const ScopedVariable variable(name, value);
  phrases.insert(phrases.end(), {name, value});
  return throws<InvalidArgument>([] { Group::from_environment(); }, phrases);
}

testing::AssertionResult is_refused(const Options& options) {
  return throws<InvalidArgument>([&] { Group::from_id(Id::create(), 0, 1, options); });
}

TEST(Settings, WithNoLauncherAGroupIsOneCpuRank) {
  Group group = Group::from_environment();
  EXPECT_EQ(group.rank(), 0);
  EXPECT_EQ(group.size(), 1);
  EXPECT_EQ(group.device().backend(), Backend::cpu);
  EXPECT_EQ(sum_over(group, 5), 5);
}

TEST(Settings, ABadChoiceListsTheGoodOnes) {
  EXPECT_TRUE(is_refused("PEERLOOM_BACKEND", "abacus", {"cpu", "cuda"}));
  EXPECT_TRUE(is_refused("PEERLOOM_HEAP", "pile", {"native"}));
  EXPECT_TRUE(is_refused("PEERLOOM_LOG", "loud", {"off", "debug"}));
}

TEST(Settings, ATimeoutMustBeAPositiveNumber) {
  for (const char* value : {"soon", "-1", "0", "nan", "5 parsecs"})
    EXPECT_TRUE(is_refused("PEERLOOM_TIMEOUT", value));
}

TEST(Settings, TheTimeoutComesFromTheEnvironment) {
  const ScopedVariable timeout("PEERLOOM_TIMEOUT", "0.05");
  EXPECT_TRUE(throws<Timeout>([] { Group::from_id(Id::create(), 0, 2); }, {"rank 1"}));
}

TEST(Settings, AHugeTimeoutDoesNotExpireAtOnce) {
  const auto body = [](Group& group) {
    if (group.rank() == 0) linger(std::chrono::milliseconds(300));
    group.barrier();
  };
  EXPECT_NO_THROW(run_threads(2, body, {.timeout = std::chrono::duration<double>(1e30)}));
}

TEST(Settings, AnOptionInCodeComesBeforeTheEnvironment) {
  const ScopedVariable backend("PEERLOOM_BACKEND", "cuda");
  EXPECT_EQ(Group::from_environment({.backend = Backend::cpu}).device().backend(), Backend::cpu);
}

TEST(Settings, BadOptionsAreRefused) {
  EXPECT_TRUE(is_refused({.backend = static_cast<Backend>(99)}));
  EXPECT_TRUE(is_refused({.heap = static_cast<Heap>(99)}));
  EXPECT_TRUE(is_refused({.timeout = std::chrono::seconds(-1)}));
  EXPECT_TRUE(is_refused({.timeout = std::chrono::duration<double>(std::nan(""))}));
  EXPECT_TRUE(is_refused({.staging_bytes = mib - 1}));
  EXPECT_TRUE(is_refused({.max_blocks = 0}));
}

TEST(Settings, BadRanksAndSizesAreRefused) {
  for (const auto& place : {std::pair(0, 0), {0, -1}, {-1, 2}, {2, 2}, {0, 65}}) {
    EXPECT_TRUE(throws<InvalidArgument>([&] { Group::from_id(Id::create(), place.first, place.second); }));
  }
  for (const int size : {0, -1, 65}) {
    EXPECT_TRUE(throws<InvalidArgument>([&] { run_threads(size, [](Group&) {}); }));
  }
}

TEST(Settings, HalfALaunchersVariablesAreNotAGroupOfOne) {
  const ScopedVariable rank("RANK", "1");
  EXPECT_TRUE(throws<InvalidArgument>([] { Group::from_environment(); }, {"WORLD_SIZE"}));
}

TEST(Settings, ADeviceThatIsNotThereIsUnavailable) {
  EXPECT_EQ(Device::count(Backend::cpu), 1);
  for (const Backend backend : {Backend::cpu, Backend::cuda, Backend::sycl}) {
    const int beyond = Device::count(backend);
    EXPECT_TRUE(throws<Unavailable>([&] { Device(backend, beyond).name(); }));
    EXPECT_TRUE(
        throws<Unavailable>([&] { Group::from_environment({.backend = backend, .device = beyond}); }));
  }
}

TEST_P(ChosenBackend, ComesFromTheEnvironmentInAnyLetterCase) {
  const ScopedVariable variable("PEERLOOM_BACKEND", on_gpu() ? "Cuda" : on_sycl() ? "sYCL" : "CPU");
  EXPECT_EQ(Group::from_environment().device().backend(), backend());
}

}  // namespace
}  // namespace peerloom::test
