// Bundles on real devices. tests/kernel has the caches' logic.

#include "peerloom/bundle.hpp"

#include <gmock/gmock.h>

#include <array>
#include <filesystem>

#include "api/kernels/records.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/scoped_variable.hpp"
#include "support/temporary_folder.hpp"
#include "support/throws.hpp"

namespace peerloom::test {
namespace {

using testing::ElementsAre;

PEERLOOM_RANK_SUITE(Bundles, (std::array{cuda_threads, sycl_threads}));
PEERLOOM_RANK_SUITE(BundlesOnCuda, std::array{cuda_threads});
PEERLOOM_RANK_SUITE(BundlesOnSycl, std::array{sycl_threads});
PEERLOOM_RANK_SUITE(BundlesOfProcesses, (std::array{cuda_processes, sycl_processes}));
PEERLOOM_RANK_SUITE(BundlesOnTheCpu, std::array{cpu_threads});

Source shapes() {
  Source source = Source::from_file(PEERLOOM_SOURCE_DIR "/tests/api/kernels/shapes.cu");
  source.instantiations = {"tools::scale<float>", "tools::scale<long>"};
  return source;
}

/// Runs `launch(address)` on a copy of `values` on the device, and returns what became of it.
template <class T, class Launch>
std::vector<T> after(const Device& device, std::vector<T> values, const Launch& launch) {
  const Buffer buffer = device.allocate(values.size() * sizeof(T));
  const std::span there(static_cast<T*>(buffer.data()), values.size());
  device.copy(there, values);
  launch(there.data());
  device.copy(values, there);
  return values;
}

void expect_to_scale(const Bundle& bundle, const Device& device) {
  const auto launch = [&](float* data) {
    bundle.kernel("tools::scale<float>").launch(device, {1, 2}, {data, 1.5F});
  };
  EXPECT_THAT(after<float>(device, {2, 4, 6}, launch), ElementsAre(3, 6, 6));
}

TEST_P(Bundles, PassNestedStructsAndInstantiateTemplates) {
  const Device device(backend());
  const Bundle bundle = Bundle::build(shapes(), {device});
  EXPECT_THAT(bundle.kernel_names(),
              ElementsAre("coordinates", "tools::scale<float>", "tools::scale<long>", "unpack"));
  EXPECT_THAT(bundle.targets(), ElementsAre(device.target()));
  expect_to_scale(bundle, device);
  const auto unpack = [&](double* out) {
    const Outer outer{{{3, 0.5}, {4, 0.25}}, -7, out + 4};
    bundle.kernel("unpack").launch(device, {}, {out, outer, 10});
  };
  EXPECT_THAT(after<double>(device, {0, 0, 0, 0, 9}, unpack), ElementsAre(13, 0.25, -7, 9, 9));
}

TEST_P(Bundles, LaunchInThreeDimensionsWithSharedMemory) {
  const Device device(backend());
  const Kernel kernel = Bundle::build(shapes(), {device}).kernel("coordinates");
  std::vector<int> expected;
  for (int block = 0; block < 2 * 1 * 3; ++block) {
    for (int thread = 4 * 3 * 2 - 1; thread >= 0; --thread)
      expected.push_back(block / 2 * 100'000 + thread / 12 * 10'000 + thread / 4 % 3 * 100 + block % 2 * 10 +
                         thread % 4);
  }
  // CUDA gives more than 48 KiB only to those who ask.
  const std::size_t shared_bytes = backend() == Backend::cuda ? 60 * kib : kib;
  const auto launch = [&](int* out) {
    kernel.launch(device, {{2, 1, 3}, {4, 3, 2}, shared_bytes}, {out});
    kernel.launch(device, {0, 1}, {nullptr});
  };
  EXPECT_EQ(after(device, std::vector<int>(expected.size()), launch), expected);
}

TEST_P(Bundles, LaunchAsTheManualShows) {
  run(1, [](Group& group) {
    const Bundle bundle = group.load(shapes());
    const DeviceArray<float> numbers(group, std::vector<float>(129, 1));
    float* const data = numbers.data();
    const Device device = group.device();
    const Stream stream = group.stream();
#include "manual/kernels_2.inc"
    group.synchronize();
    // All blocks scale the same 128 elements, so they race for how often.
    const std::vector<float> values = numbers.values();
    EXPECT_GE(values[127], 2);
    EXPECT_EQ(values[128], 1);
  });
}

TEST_P(Bundles, RefuseWhatDoesNotFitAndStayUsable) {
  const Device device(backend());
  const Bundle bundle = Bundle::build(shapes(), {device});
  const Kernel unpack = bundle.kernel("unpack");
  EXPECT_TRUE(
      throws<InvalidArgument>([&] { unpack.launch(device, {}, {nullptr}); }, {"unpack takes 3", "given 1"}));
  EXPECT_TRUE(throws<InvalidArgument>(
      [&] {
        unpack.launch(device, {}, {nullptr, Inner{}, 1});
      },
      {"argument 2 of kernel unpack", "16 bytes", "48 bytes"}));
  EXPECT_TRUE(throws<InvalidArgument>(
      [&] {
        unpack.launch(device, {}, {nullptr, Outer{}, 1.0F});
      },
      {"argument 3"}));
  EXPECT_TRUE(throws<Error>(
      [&] {
        unpack.launch(device, {1, 1 << 20}, {nullptr, Outer{}, 1});
      },
      {"unpack", "1048576"}));
  EXPECT_TRUE(
      throws<InvalidArgument>([&] { unpack.launch(Device(Backend::cpu), {}, {}); }, {"cpu device 0", "{0}"}));
  EXPECT_TRUE(
      throws<InvalidArgument>([&] { bundle.kernel("scale"); }, {"no kernel 'scale'", "tools::scale<long>"}));
  EXPECT_TRUE(throws<InvalidArgument>(
      [&] {
        Bundle::build(shapes(), {device, Device(Backend::cpu)});
      },
      {"one backend"}));
  expect_to_scale(bundle, device);
}

TEST_P(Bundles, AreBuiltAheadSavedAndLoaded) {
  const TemporaryFolder folder;
  const Device device(backend());
  const bool cuda = backend() == Backend::cuda;
  const Bundle ahead = Bundle::build_for_targets(shapes(), backend(), {cuda ? "compute_80" : "spir64"});
  EXPECT_TRUE(
      throws<InvalidArgument>([&] { ahead.kernel("unpack").launch(device, {}, {}); }, {"no device yet"}));
  ahead.save(folder / "shapes");

  const ScopedVariable no_compiler("CMPLR_ROOT", "/nowhere");
  if (!cuda) {
    EXPECT_THROW(Bundle::build({.text = "// new"}, {device}), Unavailable);
  }
  const Bundle saved = Bundle::from_file(folder / "shapes");
  EXPECT_EQ(saved.origin(), Origin::saved);
  EXPECT_EQ(saved.binary(saved.targets().at(0)), ahead.binary(ahead.targets().at(0)));
  expect_to_scale(saved.load({device}), device);

  std::filesystem::resize_file(folder / "shapes", 1000);
  EXPECT_TRUE(throws<InvalidArgument>([&] { Bundle::from_file(folder / "shapes"); },
                                      {folder / "shapes", "cut short"}));
}

TEST_P(Bundles, AGroupLoadsOneThatWasBuiltAhead) {
  const Bundle ahead = Bundle::build_for_targets(shapes(), backend(), {Device(backend()).target()});
  run(2, [&](Group& group) { expect_to_scale(group.load(ahead), group.device()); });
}

TEST_P(Bundles, OneRanksCompileErrorReachesAllAndTheGroupGoesOn) {
  run(2, [](Group& group) {
    Source source = shapes();
    if (group.rank() == 0) {
      EXPECT_TRUE(throws<Error>([&] { group.load(source); }, {"rank 1", "cannot compile mine.cu"}));
    } else {
      source = {.name = "mine.cu", .text = "\n\nconstexpr int x = missing;"};
      const char* place = backend() == Backend::cuda ? "mine.cu(3)" : "mine.cu:3";
      EXPECT_TRUE(throws<CompileError>([&] { group.load(source); }, {place, "missing"}));
    }
    EXPECT_EQ(sum_over(group, 1), 2);
  });
}

TEST_P(BundlesOnCuda, ALoadOutsideTheGroupGivesUpWhileTheGroupsKernelWaits) {
  run(1, [](Group& group) {
    const auto word = group.allocate<std::uint64_t>(1);
    Source source = shapes();
    source.text += "PEERLOOM_ENTRY void never_loaded() {}";
    group.wait_signal(word.local().data(), Compare::equal, 1, group.stream());
    EXPECT_TRUE(throws<Error>(
        [&] { Bundle::build(source, {group.device()}, {.timeout = std::chrono::milliseconds(50)}); },
        {"busy", "Group::load"}));
    group.abort("done");
    EXPECT_THROW(group.synchronize(), Aborted);
  });
}

TEST_P(BundlesOnCuda, AVersion1FileStillRuns) {
  const Device device(backend());
  const Bundle bundle =
      Bundle::from_file(PEERLOOM_SOURCE_DIR "/tests/kernel/samples/version_1.bundle").load({device});
  const auto fill = [&](float* out) { bundle.kernel("fill").launch(device, {1, 2}, {out, 2.5F}); };
  EXPECT_THAT(after<float>(device, {0, 0, 0}, fill), ElementsAre(2.5, 2.5, 0));
  EXPECT_THROW(device.partition(1), Unavailable);
}

TEST_P(BundlesOnSycl, FourSubDevicesShareACompilationAndABundleServesOnlyItsSet) {
  std::vector<Device> parts;
  while (parts.size() < 4) std::ranges::copy(Device(backend()).partition(1), std::back_inserter(parts));
  const TemporaryFolder folder;
  const Options options{.cache_dir = folder / "cache"};
  Source source = shapes();
  source.name = folder / "new.cu";

  const Bundle first = Bundle::build(source, {parts[1], parts[2]}, options);
  EXPECT_EQ(first.origin(), Origin::compiler);
  const Bundle subset = Bundle::build(source, {parts[2]}, options);
  EXPECT_EQ(subset.origin(), Origin::bundle);
  EXPECT_THAT(subset.devices(), ElementsAre(parts[2]));
  const Bundle second = Bundle::build(source, {parts[2], parts[3]}, options);
  EXPECT_EQ(second.origin(), Origin::memory);
  expect_to_scale(first, parts[1]);
  expect_to_scale(second, parts[3]);

  const auto number = [&](int part) { return std::to_string(parts.at(part).index()); };
  EXPECT_TRUE(
      throws<InvalidArgument>([&] { expect_to_scale(first, parts[3]); },
                              {"sycl device " + number(3), "{" + number(1) + ", " + number(2) + "}"}));
  EXPECT_THROW(expect_to_scale(subset, parts[1]), InvalidArgument);

  const Bundle all = Bundle::build(source, parts, options);
  EXPECT_EQ(all.origin(), Origin::memory);
  for (const Device& part : parts) expect_to_scale(all, part);
  EXPECT_EQ(Bundle::build(source, {parts[0], parts[3]}, options).origin(), Origin::bundle);
}

TEST_P(BundlesOfProcesses, OfEightRanksOneCompiles) {
  launch(8, [](Rank& rank) {
    const Bundle bundle =
        Bundle::build(shapes(), {Device(backend())}, {.cache_dir = rank.folder() + "/cache"});
    expect_to_scale(bundle, Device(backend()));
    Group group = Group::from_id(rank.id(), rank.number(), rank.size(), {.backend = Backend::cpu});
    EXPECT_EQ(sum_over(group, bundle.origin() == Origin::compiler ? 1 : 0), 1);
    if (rank.number() == 0) std::filesystem::remove_all(rank.folder() + "/cache");
  });
}

TEST_P(BundlesOnTheCpu, AreRefusedClearly) {
  EXPECT_TRUE(throws<InvalidArgument>([] { Bundle::build({}, {}); }, {"needs a device"}));
  EXPECT_TRUE(throws<Unavailable>([] { Bundle::build({}, {Device(Backend::cpu)}); }, {"runs no kernels"}));
  run(1, [](Group& group) {
    EXPECT_TRUE(throws<Unavailable>([&] { group.load(Source{}); }, {"runs no kernels"}));
    EXPECT_TRUE(throws<Unavailable>([&] { group.peers(group.allocate_bytes(8)); }, {"runs no kernels"}));
  });
}

}  // namespace
}  // namespace peerloom::test
