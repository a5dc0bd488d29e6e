// Matrix products against float64.

#include "peerloom/gemm.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <set>

#include "base/activation.hpp"
#include "base/tensor.hpp"
#include "ops/gemm/kernels.hpp"
#include "ops/tuning/file.hpp"
#include "support/fixture.hpp"
#include "support/temporary_folder.hpp"
#include "support/throws.hpp"
#include "tune/gemm_case.hpp"

namespace peerloom::test {
namespace {

using testing::ElementsAre;
using tune::RandomTensor;
using enum DataType;

PEERLOOM_RANK_SUITE(Gemms, thread_modes);
PEERLOOM_RANK_SUITE(GemmKernels, (std::array{cuda_threads, sycl_threads}));
PEERLOOM_RANK_SUITE(GemmsOnCuda, std::array{cuda_threads});

struct Case {
  std::int64_t m = 70;
  std::int64_t n = 133;
  std::int64_t k = 77;
  /// For each of a, b and d: 'r' for row-major, or 'c'.
  std::string layouts = "rrr";
  /// Lines start at multiples of so many elements, and have a gap. With 0 they have none.
  std::int64_t pitch_unit = 0;
  std::size_t offset = 0;
  std::optional<std::int64_t> batches{};
  bool shares_b = false;
  bool adds = true;

  Tensor shape(DataType type, std::size_t operand, std::int64_t rows, std::int64_t columns) const {
    const bool by_rows = layouts[operand] == 'r';
    const std::int64_t line = by_rows ? columns : rows;
    const std::int64_t pitch = pitch_unit == 0 ? line : (line / pitch_unit + 1) * pitch_unit;
    const std::int64_t down = by_rows ? pitch : 1;
    const std::int64_t across = by_rows ? 1 : pitch;
    if (!batches || (operand == 1 && shares_b)) return {nullptr, type, {rows, columns}, {down, across}};
    return {nullptr, type, {*batches, rows, columns}, {pitch * (by_rows ? rows : columns), down, across}};
  }
};

using Multiply = std::function<void(const Product&)>;

void expect_right(Backend backend, const GemmOptions& plan, const Case& given, const Multiply& multiply) {
  SCOPED_TRACE(testing::Message() << given.m << " x " << given.n << " x " << given.k << ", " << given.layouts
                                  << ", " << name_of(plan.type) << ", " << name_of(plan.activation)
                                  << ", pitch unit " << given.pitch_unit);
  backend::Device& device = backend::open(backend, 0);
  const double scale = 3 / std::sqrt(static_cast<double>(given.k + 1));
  const RandomTensor a(device, given.shape(plan.type, 0, given.m, given.k), 1, 1, given.offset);
  const RandomTensor b(device, given.shape(plan.type, 1, given.k, given.n), 2, scale, given.offset);
  const RandomTensor c(device, given.shape(plan.type, 0, given.m, given.n), 3);
  const RandomTensor bias(device, {nullptr, plan.type, {given.n}, {2}}, 4);
  RandomTensor d(device, given.shape(plan.type, 2, given.m, given.n), 5, 1, given.offset);
  Product product{.a = a.on_device(), .b = b.on_device(), .d = d.on_device(), .alpha = 1.5F, .beta = -0.75F};
  tune::Ingredients from{.a = &a, .b = &b, .alpha = product.alpha, .beta = product.beta};
  if (given.adds) {
    product.c = (from.c = &c)->on_device();
    product.bias = (from.bias = &bias)->on_device();
  }
  multiply(product);
  d.download();
  EXPECT_EQ(tune::count_wrong(d, from, plan, 12'000), 0U);
  EXPECT_EQ(d.count_strays(), 0U);
}

void expect_right(Backend backend, const GemmOptions& plan, const Case& given) {
  expect_right(backend, plan, given, Gemm(Device(backend), plan));
}

TEST_P(Gemms, GiveWhatTheTextbookSaysOnArraysOfTheHost) {
  std::vector<float> a{1, 2, 3, 4, 5, 6};
  std::vector<float> b{1, 0, 0, -1, 2, 1};
  std::vector<float> bias{10, 0.5};
  std::vector<float> d(4);
  const Gemm gemm(Device(backend()), {.activation = Activation::relu});
  gemm({.a = Tensor::of(a.data(), {2, 3}),
        .b = Tensor::of(b.data(), {3, 2}),
        .d = Tensor::of(d.data(), {2, 2}),
        .bias = Tensor::of(bias.data(), {2}),
        .alpha = -1});
  EXPECT_THAT(d, ElementsAre(3, 0, 0, 0));
}

TEST_P(Gemms, TakeAnyShapeFromZeroUp) {
  for (const DataType type : {float32, bfloat16}) {
    for (const std::int64_t m : {0, 1, 3, 129}) {
      for (const std::int64_t n : {0, 1, 16, 261}) {
        for (const std::int64_t k : {0, 1, 64, 67})
          expect_right(backend(), {type}, {.m = m, .n = n, .k = k, .pitch_unit = 8});
      }
    }
    expect_right(backend(), {type}, {.m = 2200, .n = 1100, .k = 24, .adds = false});
    expect_right(backend(), {type}, {.m = 9, .n = 40, .k = 2056});
  }
}

TEST_P(Gemms, TakeEveryLayoutPitchAndAlignment) {
  for (const char* layouts : {"rrr", "rcr", "crr", "ccr", "rrc", "rcc", "crc", "ccc"}) {
    for (const DataType type : on_sycl() ? std::vector{bfloat16} : std::vector{float32, float16, bfloat16}) {
      expect_right(backend(), {type}, {.layouts = layouts, .pitch_unit = 8});
      expect_right(backend(), {type}, {.layouts = layouts, .offset = 1});
    }
  }
}

TEST_P(Gemms, ApplyEveryActivation) {
  for (const Activation activation : values_of<Activation>()) {
    expect_right(backend(), {float16, activation}, {.pitch_unit = 8});
    if (!on_sycl()) expect_right(backend(), {float32, activation}, {});
  }
}

TEST_P(Gemms, TakeBatchesWhoseFactorsMayBeShared) {
  for (const std::int64_t batches : {0, 1, 3}) {
    for (const bool shares_b : {false, true})
      expect_right(backend(), {bfloat16}, {.pitch_unit = 8, .batches = batches, .shares_b = shares_b});
  }
}

TEST_P(Gemms, TakeStridesThatAreNegativeZeroOrNotOne) {
  backend::Device& device = backend::open(backend(), 0);
  const RandomTensor a(device, {nullptr, float32, {20, 30}, {-90, 3}}, 1);
  const RandomTensor b(device, {nullptr, float32, {30, 40}, {40, -1}}, 2);
  const RandomTensor c(device, {nullptr, float32, {20, 40}, {1, 0}}, 3);
  RandomTensor d(device, {nullptr, float32, {20, 40}, {100, -2}}, 4);
  Gemm(Device(backend()))({a.on_device(), b.on_device(), d.on_device(), c.on_device()});
  d.download();
  EXPECT_EQ(tune::count_wrong(d, {&a, &b, &c}, {}), 0U);
  EXPECT_EQ(d.count_strays(), 0U);
  EXPECT_EQ(tune::count_wrong(d, {&a, &b}, {}), 800U);
}

TEST_P(Gemms, AddToTheirResultInPlaceAndReadNoAddendWhoseFactorIsZero) {
  std::vector<float> ones(6, 1);
  std::vector<float> d(4, std::numeric_limits<float>::quiet_NaN());
  const Tensor result = Tensor::of(d.data(), {2, 2});
  const Gemm gemm{Device(backend())};
  for (const float beta : {0.0F, 2.0F}) {
    gemm({.a = Tensor::of(ones.data(), {2, 3}),
          .b = Tensor::of(ones.data(), {3, 2}),
          .d = result,
          .c = result,
          .beta = beta});
  }
  EXPECT_THAT(d, testing::Each(9));
}

TEST_P(Gemms, RefuseWhatDoesNotFitAndShowIt) {
  std::vector<float> memory(100);
  const auto at = [&](std::size_t first, const Dimensions& shape) {
    return Tensor::of(&memory[first], shape);
  };
  const Tensor a = at(0, {2, 3});
  const Tensor b = at(10, {3, 4});
  const Tensor d = at(40, {2, 4});
  const Device device(backend());
  const auto refuses = [&](const Product& product, const std::vector<std::string>& phrases) {
    return throws<InvalidArgument>([&] { Gemm{device}(product); }, phrases);
  };
  EXPECT_TRUE(
      refuses({a, at(10, {4, 4}), d}, {"a is [2, 3], b is [4, 4] and d is [2, 4]", "[M, K], [K, N]"}));
  EXPECT_TRUE(refuses({at(0, {3}), b, d}, {"a is [3]", "two axes"}));
  EXPECT_TRUE(refuses({at(0, {2, 2, 3}), b, at(40, {3, 2, 4})}, {"[2, 2, 3]", "[3, 2, 4]", "batch"}));
  EXPECT_TRUE(refuses({a, {b.data, float16, b.shape, b.strides}, d}, {"b is float16", "float32"}));
  EXPECT_TRUE(refuses({a, b, d, at(60, {4, 2})}, {"c is [4, 2], but d is [2, 4]"}));
  EXPECT_TRUE(refuses({.a = a, .b = b, .d = d, .bias = at(60, {2})}, {"bias is [2]", "must be [4]"}));
  EXPECT_TRUE(refuses({a, b, at(4, {2, 4})}, {"a lies within the memory of d"}));
  EXPECT_TRUE(refuses({a, b, d, at(41, {2, 4})}, {"c lies within", "not d itself"}));
  EXPECT_TRUE(refuses({a, b, {d.data, float32, {2, 4}, {0, 1}}}, {"[0, 1]", "one place"}));
  EXPECT_TRUE(refuses({{nullptr, float32, a.shape, a.strides}, b, d}, {"null"}));
  const std::int64_t many = std::int64_t{1} << 31;
  EXPECT_TRUE(
      refuses({{a.data, float32, {2, many}, {0, 0}}, {b.data, float32, {many, 4}, {0, 0}}, d}, {"at most"}));
  EXPECT_THAT(memory, testing::Each(0));

  EXPECT_TRUE(throws<InvalidArgument>([&] { Gemm(device, {int32}); }, {"not int32"}));
  EXPECT_TRUE(throws<InvalidArgument>([&] { Gemm(device, {.type = float16, .tf32 = true}); }, {"tf32"}));
  EXPECT_TRUE(throws<InvalidArgument>([&] { Gemm(device, {.tile = Tile{32, 64}}); }, {"not 32 x 64"}));
}

TEST_P(GemmKernels, AreFewForAllShapesAndCanBeRead) {
  const Gemm gemm(Device(backend()), {bfloat16, Activation::none});
  gemm.compile();
  EXPECT_TRUE(mentions(gemm.source(), {"using Element = bfloat16", "void run_gemm("}));
  std::set<std::string> sources;
  for (std::int64_t m = 1; m < 20'000; m = m * 3 + 1) {
    for (std::int64_t n = 8; n < 70'000; n *= 3) {
      const Case shapes{.pitch_unit = 8};
      sources.insert(
          gemm.source(Product{shapes.shape(bfloat16, 0, m, n + m), shapes.shape(bfloat16, 1, n + m, n),
                              shapes.shape(bfloat16, 2, m, n)}));
    }
  }
  EXPECT_LE(sources.size(), 8U);
}

TEST_P(GemmKernels, TakeEveryTile) {
  for (const int rows : {64, 128}) {
    for (const int columns : {64, 128, 192, 256}) {
      if (on_sycl() && rows + columns != 256) continue;
      const GemmOptions plan{.type = bfloat16, .tile = Tile{rows, columns}};
      for (const std::int64_t pitch_unit : {0, 8})
        expect_right(backend(), plan, {.m = 300, .n = 515, .k = 139, .pitch_unit = pitch_unit});
    }
  }
}

TEST_P(GemmKernels, FollowTheTuningFileForItsShapeAloneUnlessGivenATile) {
  const Device device(backend());
  const TemporaryFolder folder;
  const Options tuned{.tuning = folder / "tuning.json"};
  const Tile odd{128, 64};
  ops::TuningFile::merge_into(
      folder / "tuning.json", {},
      std::array{ops::TunedTile{{device.name(), backend(), float32, false, 5, 6, 7}, odd}});
  const auto source = [&](const GemmOptions& plan, const Options& options, std::int64_t m) {
    const auto matrix = [](const Dimensions& shape) {
      return Tensor{nullptr, float32, shape, strides_of(shape)};
    };
    return Gemm(device, plan, options).source(Product{matrix({m, 7}), matrix({7, 6}), matrix({m, 6})});
  };
  EXPECT_EQ(source({}, tuned, 5), source({.tile = odd}, {}, 5));
  EXPECT_NE(source({}, tuned, 5), source({}, {}, 5));
  EXPECT_EQ(source({}, tuned, 4), source({}, {}, 4));
  EXPECT_EQ(source({.tile = Tile{}}, tuned, 5), source({.tile = Tile{}}, {}, 5));
}

/// On SYCL's CPU device, these two take the ways that a GPU does.

TEST_P(GemmKernels, WorkWithoutTensorCoresOnAFullBlock) {
  backend::Accelerator& device = *backend::open(backend(), 0).accelerator();
  for (const auto& [plan, layouts] :
       {std::pair(GemmOptions{.tile = Tile{128, 128}}, "rrr"),
        std::pair(GemmOptions{.type = float16, .tile = Tile{64, 128}}, "ccr")}) {
    ops::gemm::Kernels kernels(device, {}, plan, resolve({}));
    for (const std::int64_t pitch_unit : {0, 8}) {
      expect_right(backend(), plan, {.m = 140, .layouts = layouts, .pitch_unit = pitch_unit},
                   [&, type = plan.type](const Product& product) {
                     kernels.run(ops::gemm::problem_of(product, type), {});
                   });
    }
  }
}

TEST_P(GemmKernels, CopyArraysOfTheHostAndWriteNothingBetweenTheirElements) {
  backend::Accelerator& device = *backend::open(backend(), 0).accelerator();
  const GemmOptions plan{bfloat16};
  ops::gemm::Kernels kernels(device, ops::gemm::chip_of(device), plan, resolve({}));
  for (const Case& given : {Case{.layouts = "rcr", .pitch_unit = 3},
                            Case{.layouts = "rrc", .pitch_unit = 5, .batches = 2, .shares_b = true},
                            Case{.k = 0}, Case{.m = 1, .n = 1}}) {
    expect_right(Backend::cpu, plan, given, [&](const Product& product) {
      kernels.run_with_copies(ops::gemm::problem_of(product, plan.type), {},
                              [](const auto&) { return true; });
    });
  }
}

TEST_P(GemmsOnCuda, UseTf32OnlyOnRequest) {
  std::vector<float> a(std::size_t{64} * 64, 1 + 0x1p-20F);
  std::vector<float> b(64, 0);
  b[0] = 1;
  for (const bool tf32 : {false, true}) {
    std::vector<float> d(64);
    Gemm(Device(backend()), {.tf32 = tf32})(
        {Tensor::of(a.data(), {64, 64}), Tensor::of(b.data(), {64, 1}), Tensor::of(d.data(), {64, 1})});
    EXPECT_THAT(d, testing::Each(tf32 ? 1 : a[0]));
  }
  expect_right(backend(), {.tf32 = true}, {});
}

TEST_P(GemmsOnCuda, GoIntoGraphsAndTakeMoreTilesThanBlocks) {
  backend::Accelerator& device = *backend::open(backend(), 0).accelerator();
  const Gemm gemm(Device(backend()), {bfloat16});
  const auto queue = device.create_queue();
  expect_right(backend(), {bfloat16}, {.m = 4000, .n = 4104, .k = 328}, [&](const Product& product) {
    const auto graph = device.capture(queue->stream(), [&] { gemm(product, queue->stream()); });
    graph->launch(queue->stream());
    device.synchronize(queue->stream());
  });
}

}  // namespace
}  // namespace peerloom::test
