#include <gmock/gmock.h>

#include <thread>

#include "kernel/fakes.hpp"

namespace peerloom::kernel {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Sets = CacheTest;

TEST_F(Sets, ABundleServesEverySubsetAndNothingElse) {
  const Bundle first = build({1, 2});
  EXPECT_EQ(first.origin, Origin::compiler);
  for (const DeviceSet& subset : {DeviceSet{1}, DeviceSet{2}, DeviceSet{2, 1}}) {
    const Bundle served = build(subset);
    EXPECT_EQ(served.build, first.build);
    EXPECT_EQ(served.origin, Origin::bundle);
    EXPECT_EQ(served.devices.indices(), subset.indices());
  }
  EXPECT_FALSE(cache->find(source, {2, 3}));
  EXPECT_EQ(devices[3].loads, 0);

  const Bundle second = build({2, 3});
  EXPECT_NE(second.build, first.build);
  EXPECT_EQ(second.entry("main", 3).kernel.native, &devices[3]);
  EXPECT_FALSE(cache->find(source, {1, 3}));
  EXPECT_EQ(cache->find(source, {1})->build, first.build);
}

TEST_F(Sets, IdenticalDevicesShareACompilationAndEachLoadsOnce) {
  build({1, 2});
  EXPECT_EQ(build({2, 3}).origin, Origin::memory);
  EXPECT_EQ(compiler.compilations, 1);
  for (const int index : {1, 2, 3}) EXPECT_EQ(devices[index].loads, 1);
}

TEST_F(Sets, IdenticalDevicesShareATranslationEvenWithNoDisk) {
  settings.cache_bytes = 0;
  devices[0].driver = devices[1].driver = "driver 1";
  devices[2].driver = "driver 2";
  build({0, 1, 2});
  EXPECT_EQ(devices[0].translations + devices[1].translations, 1);
  EXPECT_EQ(devices[2].translations, 1);
}

TEST_F(Sets, SixtyFourDevicesTakeOneBuildThatReplacesThoseItCovers) {
  const std::weak_ptr<const Build> older = build({5, 6}).build;
  DeviceSet all;
  for (int index = 0; index < 64; ++index) all.add(index);
  const Bundle whole = build(all);
  EXPECT_TRUE(older.expired());
  for (int index = 0; index < 64; ++index) EXPECT_EQ(build({index, 63 - index}).build, whole.build);
  EXPECT_EQ(compiler.compilations, 1);
  EXPECT_THROW(all.add(DeviceSet::most), InvalidArgument);
}

TEST_F(Sets, EachKindOfDeviceGetsItsOwnBinary) {
  devices[2].kind = "large";
  const Bundle mixed = build({0, 1, 2});
  EXPECT_EQ(compiler.compilations, 2);
  EXPECT_EQ(mixed.build->placements[1].code->binary().code, "text for small");
  EXPECT_EQ(mixed.build->placements[2].code->binary().code, "text for large");
  EXPECT_EQ(mixed.codes().size(), 2);
  EXPECT_THAT(build({2}).codes(), testing::ElementsAre(mixed.codes()[1]));
}

TEST_F(Sets, BinariesBuiltAheadGoToTheDevicesThatCanRunThem) {
  devices[1].kind = "large";
  const auto load = [&](const std::vector<std::string>& targets) {
    const std::string saved = cache->build_for_targets(source, targets, settings).to_bytes();
    return cache->load(Bundle::from_bytes(saved), {0, 1}, settings, open_gate);
  };
  const Bundle loaded = load({"portable", "large"});
  EXPECT_EQ(loaded.build->placements[0].code->target(), "portable");
  EXPECT_EQ(loaded.build->placements[1].code->target(), "large");
  load({"portable", "large"});
  EXPECT_EQ(devices[0].loads, 1);
  EXPECT_THAT([&] { load({"small"}); },
              ThrowsMessage<InvalidArgument>(
                  AllOf(HasSubstr("device 1 needs a binary for large"), HasSubstr("has small"))));
}

TEST_F(Sets, OnlyABundleThatUsesTheDeviceApiIsBoundToItsRelease) {
  EXPECT_EQ(build().build->release, "");
  source.text = "#include <peerloom/device/kernel.hpp>";
  const Bundle saved = Bundle::from_bytes(build().to_bytes());
  EXPECT_THAT(cache->load(saved, {1}, settings, open_gate).build->release, HasSubstr(PEERLOOM_VERSION));

  Build older = *saved.build;
  older.release = "0.0.1";
  const Bundle stale{std::make_shared<Build>(older), {}, Origin::saved};
  EXPECT_THAT([&] { cache->load(stale, {1}, settings, open_gate); },
              ThrowsMessage<InvalidArgument>(HasSubstr("device API of Peerloom 0.0.1")));
}

TEST_F(Sets, ALoadWaitsAtTheGateAndAFailedOneIsNotCached) {
  int asked = 0;
  const Gate shut = [&](backend::Accelerator&, const std::function<void()>&) {
    if (++asked == 3) throw Error("busy");
  };
  EXPECT_THROW(cache->build(source, {0}, settings, shut), Error);
  EXPECT_EQ(devices[0].loads, 0);
  EXPECT_FALSE(cache->find(source, {0}));
  EXPECT_EQ(build().origin, Origin::memory);
}

using Threads = CacheTest;

TEST_F(Threads, OfEightOneCompiles) {
  compiler.meanwhile = [] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); };
  {
    std::vector<std::jthread> ranks(8);
    for (int rank = 0; rank < 8; ++rank) ranks[rank] = std::jthread([this, rank] { build({rank / 2}); });
  }
  EXPECT_EQ(compiler.compilations, 1);
  for (int index = 0; index < 4; ++index) EXPECT_EQ(devices[index].loads, 1);
}

TEST_F(Threads, AnErrorReachesAllAndIsNotKept) {
  compiler.meanwhile = [] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    throw CompileError("no");
  };
  {
    std::vector<std::jthread> ranks(8);
    for (std::jthread& rank : ranks) rank = std::jthread([this] { EXPECT_THROW(build(), CompileError); });
  }
  compiler.meanwhile = nullptr;
  EXPECT_EQ(build().origin, Origin::compiler);
}

TEST_F(Threads, OneSourcesCompilationDoesNotHoldUpAnothers) {
  compiler.meanwhile = [&] {
    if (compiler.compilations > 1) return;
    std::jthread([&] { cache->build({.text = "other"}, {0}, settings, open_gate); });
  };
  build();
  EXPECT_EQ(compiler.compilations, 2);
}

using Keys = CacheTest;

TEST_F(Keys, EveryPartOfASourceCounts) {
  const Source original = source;
  const std::vector<std::function<void()>> changes = {
      [] {},
      [&] { source.name = "other.cu"; },
      [&] { source.text += " "; },
      [&] {
        source.headers = {{"a.h", "1"}};
      },
      [&] {
        source.headers = {{"a.h", "2"}};
      },
      [&] {
        source.headers = {{"b.h", "2"}};
      },
      [&] { source.options = {"-DA"}; },
      [&] {
        source.options = {"-D", "A"};
      },
      [&] { source.include_dirs = {"-DA"}; },
      [&] { source.instantiations = {"-DA"}; },
  };
  for (const auto& change : changes) {
    source = original;
    change();
    EXPECT_EQ(build().origin, Origin::compiler);
    EXPECT_EQ(build().origin, Origin::bundle);
  }
  EXPECT_EQ(origin_after_restart(), Origin::disk);
}

TEST_F(Keys, TheCompilerAndTheDeviceCount) {
  build();
  compiler.release = "1.1";
  EXPECT_EQ(origin_after_restart(), Origin::compiler);
  devices[0].kind = "large";
  EXPECT_EQ(origin_after_restart(), Origin::compiler);
  EXPECT_EQ(origin_after_restart(), Origin::disk);
}

TEST_F(Keys, NativeCodeIsKeptForItsDriverAlone) {
  devices[0].driver = devices[1].driver = "driver 1";
  build({0, 1});
  EXPECT_EQ(origin_after_restart(), Origin::disk);
  EXPECT_EQ(devices[0].translations + devices[1].translations, 1);
  devices[0].driver = "driver 2";
  EXPECT_EQ(origin_after_restart(), Origin::disk);
  EXPECT_EQ(devices[0].translations, 2);
}

TEST_F(Keys, ASourceThatNoCompilerCouldBeGivenIsRefused) {
  const std::vector<std::pair<Source, std::string>> cases = {
      {{.name = "a\n#error"}, "control character"},
      {{.text = std::string("a\0b", 3)}, "byte 1 is zero"},
      {{.text = std::string((std::size_t{64} << 20) + 1, ' ')}, "at most 64 MiB"},
      {{.headers = {{"../a.h", ""}}}, "relative path"},
      {{.headers = {{"/a.h", ""}}}, "relative path"},
      {{.headers = {{"a.h", ""}, {"a.h", ""}}}, "two headers"},
      {{.headers = {{"peerloom/device/detail/layout.hpp", ""}}}, "two headers"},
      {{.options = {""}}, "an option is empty"},
  };
  for (const auto& [bad, reason] : cases) {
    source = bad;
    EXPECT_THAT([&] { build(); }, ThrowsMessage<InvalidArgument>(HasSubstr(reason)));
  }
  EXPECT_THROW(cache->build_for_targets({}, {}, settings), InvalidArgument);
  EXPECT_THROW(cache->build_for_targets({}, {"sm_90 -o x"}, settings), InvalidArgument);
  EXPECT_EQ(compiler.compilations, 0);
}

}  // namespace
}  // namespace peerloom::kernel
