// Products and norms with their collectives. Every rank makes the whole operands, and passes its share.

#include "peerloom/fused.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "api/internals.hpp"
#include "base/tensor.hpp"
#include "support/device_array.hpp"
#include "support/fixture.hpp"
#include "support/throws.hpp"
#include "tune/gemm_case.hpp"

namespace peerloom::test {
namespace {

using tune::RandomTensor;
using enum DataType;

PEERLOOM_RANK_SUITE(FusedCalls, usual_modes);
PEERLOOM_ALSO_ACROSS_HOSTS(FusedCalls, std::array{modes_across_hosts[0], modes_across_hosts[1]});
PEERLOOM_RANK_SUITE(FusedErrors, thread_modes);
PEERLOOM_RANK_SUITE(FusedGraphs, std::array{cuda_threads});

RandomTensor random(Group& group, DataType type, const Dimensions& shape, std::uint64_t seed,
                    double scale = 1) {
  return {Internals::engine(group).device(), {nullptr, type, shape, strides_of(shape)}, seed, scale};
}

Tensor share(const Group& group, const RandomTensor& whole, int axis) {
  const std::int64_t length = whole.on_device().shape[axis] / group.size();
  return whole.on_device().slice(axis, group.rank() * length, length);
}

struct Extents {
  /// Of one rank.
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

TEST_P(FusedCalls, AllGatherMatmulMultipliesAllRanksRowsAndKeepsThem) {
  for (const int ranks : on_sycl() ? std::vector{2} : std::vector{1 + across_hosts(), 3}) {
    run(ranks, [](Group& group) {
      // The fourth takes more than one piece.
      for (const auto [rows, columns, depth] :
           {Extents{5, 33, 20}, {0, 4, 4}, {3, 4, 0}, {9, 2, 500'000}, {130, 8, 8}}) {
        const std::int64_t all = rows * group.size();
        const RandomTensor a = random(group, bfloat16, {all, depth}, 1);
        const RandomTensor b =
            random(group, bfloat16, {depth, columns}, 10 + group.rank(), 2 / std::sqrt(depth + 1.0));
        const RandomTensor c = random(group, bfloat16, {all, columns}, 2);
        const RandomTensor bias = random(group, bfloat16, {columns}, 3);
        RandomTensor d = random(group, bfloat16, {all, columns}, 4);
        RandomTensor gathered = random(group, bfloat16, {all, depth}, 5);
        all_gather_matmul(group,
                          {share(group, a, 0), b.on_device(), d.on_device(), c.on_device(), bias.on_device()},
                          {}, gathered.on_device());
        d.download();
        gathered.download();
        EXPECT_EQ(tune::count_wrong(d, {&a, &b, &c, &bias}, {bfloat16}, depth > 100 ? 6 : 5000), 0U) << depth;
        EXPECT_EQ(d.count_strays(), 0U);
        for (std::int64_t i = 0; i < all * depth; i += 1 + depth / 100)
          ASSERT_EQ(gathered.at(0, i / depth, i % depth), a.at(0, i / depth, i % depth)) << i;
        group.barrier();
      }
    });
  }
}

TEST_P(FusedCalls, ReducingProductsSumOverRanksAndThenActivate) {
  for (const int ranks : on_sycl() ? std::vector{2} : std::vector{1 + across_hosts(), 3}) {
    run(ranks, [](Group& group) {
      const GemmOptions plan{float32, Activation::relu};
      for (const auto [rows, columns, depth] : {Extents{5, 33, 7}, {0, 4, 4}, {3, 4, 0}, {300, 7500, 1}}) {
        const std::int64_t all = rows * group.size();
        const RandomTensor a = random(group, float32, {all, depth * group.size()}, 1);
        const RandomTensor b = random(group, float32, {depth * group.size(), columns}, 2);
        const RandomTensor bias = random(group, float32, {columns}, 3);
        RandomTensor whole = random(group, float32, {all, columns}, 4);
        RandomTensor part = random(group, float32, {rows, columns}, 5);
        Product product{.a = share(group, a, 1),
                        .b = share(group, b, 0),
                        .d = whole.on_device(),
                        .bias = bias.on_device(),
                        .alpha = 2};
        matmul_all_reduce(group, product, {.activation = plan.activation, .stream = group.stream()});
        product.d = part.on_device();
        matmul_reduce_scatter(group, product, {plan.activation});
        whole.download();
        part.download();
        EXPECT_EQ(tune::count_wrong(whole, {.a = &a, .b = &b, .bias = &bias, .alpha = 2}, plan, 5000), 0U)
            << rows;
        for (std::int64_t i = 0; i < rows * columns; i += 1 + columns / 100) {
          ASSERT_NEAR(part.at(0, i / columns, i % columns),
                      whole.at(0, group.rank() * rows + i / columns, i % columns), 1e-5)
              << i;
        }
        group.barrier();
      }
    });
  }
}

TEST_P(FusedCalls, AllReduceRmsNormUpdatesTheResidualAndNormalisesIt) {
  run(2, [](Group& group) {
    for (const auto& [rows, width] : {std::pair<std::int64_t, std::int64_t>(3, 2500), {1, 1}, {0, 8}}) {
      const auto view = [](const RandomTensor& tensor) {
        const Tensor& dense = tensor.on_device();
        return View(dense.data, static_cast<std::size_t>(dense.shape[0] * dense.shape[1]), dense.type);
      };
      const std::array inputs{random(group, float16, {rows, width}, 0),
                              random(group, float16, {rows, width}, 1)};
      RandomTensor output = random(group, float16, {rows, width}, group.rank());
      const RandomTensor before = random(group, float16, {rows, width}, 2);
      RandomTensor residual = random(group, float16, {rows, width}, 2);
      const RandomTensor weight = random(group, float16, {1, width}, 3);
      all_reduce_rms_norm(group, {view(output), view(residual), view(weight), view(output), 0.25F});
      output.download();
      residual.download();
      for (std::int64_t row = 0; row < rows; ++row) {
        double squares = 0;
        for (std::int64_t i = 0; i < width; ++i) squares += std::pow(residual.at(0, row, i), 2);
        const double root = std::sqrt(squares / static_cast<double>(width) + 0.25);
        for (std::int64_t i = 0; i < width; ++i) {
          ASSERT_NEAR(residual.at(0, row, i),
                      before.at(0, row, i) + inputs[0].at(0, row, i) + inputs[1].at(0, row, i), 2e-3);
          ASSERT_NEAR(output.at(0, row, i), residual.at(0, row, i) * weight.at(0, 0, i) / root, 1e-3);
        }
      }
      EXPECT_EQ(output.count_strays() + residual.count_strays(), 0U);
      group.barrier();
    }
  });
}

/// Zeros on the device, for tensors of any shape.
class Zeros {
 public:
  explicit Zeros(Group& group) : memory_(group, std::vector<float>(400)) {}

  Tensor at(std::size_t hundred, const Dimensions& shape) const {
    return Tensor::of(memory_.data() + 100 * hundred, shape);
  }
  std::span<float> span(std::size_t hundred, std::size_t count) const {
    return memory_.span().subspan(100 * hundred, count);
  }
  Product product(std::int64_t m, std::int64_t n, std::int64_t k) const {
    return {at(0, {m, k}), at(1, {k, n}), at(2, {m, n})};
  }

 private:
  DeviceArray<float> memory_;
};

TEST_P(FusedErrors, ShowShapesThatDifferThoughTheyHaveAsManyElements) {
  for (const bool warm : {false, true}) {
    run(2, [&](Group& group) {
      const Zeros zeros(group);
      const std::array products{zeros.product(4, 6, 2), zeros.product(6, 4, 2)};
      for (const Product& product : std::span(products).first(warm ? 2 : 0))
        matmul_all_reduce(group, product);
      EXPECT_TRUE(throws<Mismatch>([&] { matmul_all_reduce(group, products.at(group.rank())); },
                                   {"rank 0 called matmul_all_reduce(4 rows of 6, float32)",
                                    "rank 1 called matmul_all_reduce(6 rows of 4, float32)"}));
    });
  }
}

TEST_P(FusedErrors, InArgumentsLeaveTheGroupUsable) {
  run(2, [](Group& group) {
    const Zeros zeros(group);
    const Product square = zeros.product(4, 4, 4);
    const auto refuses = throws<InvalidArgument>;
    EXPECT_TRUE(
        refuses([&] { all_gather_matmul(group, square); }, {"d is [4, 4]", "[M, K], [K, N] and [2 M, N]"}));
    EXPECT_TRUE(
        refuses([&] { matmul_reduce_scatter(group, square); }, {"matmul_reduce_scatter", "[2 M, K]"}));
    EXPECT_TRUE(refuses(
        [&] {
          matmul_all_reduce(group, {square.a, square.b, square.d, square.d});
        },
        {"no c"}));
    EXPECT_TRUE(refuses(
        [&] {
          matmul_all_reduce(group, {square.a, square.b, square.a});
        },
        {"a lies within"}));
    const Product gathering{square.a, square.b, zeros.at(2, {8, 4})};
    EXPECT_TRUE(refuses(
        [&] {
          all_gather_matmul(group, gathering, {}, zeros.at(3, {4, 4}));
        },
        {"gathered is [4, 4]", "[8, 4]"}));
    EXPECT_TRUE(refuses([&] { all_gather_matmul(group, gathering, {}, gathering.d); },
                        {"d lies within the memory of gathered"}));
    Tensor halves = gathering.d;
    halves.type = float16;
    EXPECT_TRUE(refuses([&] { all_gather_matmul(group, gathering, {}, halves); }, {"gathered is float16"}));
    EXPECT_TRUE(refuses(
        [&] {
          all_reduce_rms_norm(group,
                              {zeros.span(0, 9), zeros.span(1, 9), zeros.span(2, 4), zeros.span(0, 9)});
        },
        {"9, 9 and 9", "weight's 4"}));
    EXPECT_TRUE(refuses(
        [&] {
          all_reduce_rms_norm(group,
                              {zeros.span(0, 8), zeros.span(0, 8), zeros.span(2, 4), zeros.span(3, 8)});
        },
        {"overlap"}));
    EXPECT_EQ(sum_over(group, 1), 2);
  });
}

TEST_P(FusedGraphs, ReplayWithNewData) {
  run(2, [](Group& group) {
    ops::Engine& engine = Internals::engine(group);
    const DeviceArray<float> a(group, {0, 0});
    const DeviceArray<float> b(group, {1, 10});
    const DeviceArray<float> d(group, {0});
    const Product product{Tensor::of(a.data(), {1, 2}), Tensor::of(b.data(), {2, 1}),
                          Tensor::of(d.data(), {1, 1})};
    matmul_all_reduce(group, product);
    engine.meet();
    const auto graph = engine.device().accelerator()->capture(
        group.stream(), [&] { matmul_all_reduce(group, product, {.stream = group.stream()}); });
    for (const float value : {1.0F, 2.0F}) {
      upload(group, a.span(), {value, static_cast<float>(group.rank())});
      engine.meet();
      graph->launch(group.stream());
      group.synchronize(group.stream());
      engine.meet();
      EXPECT_THAT(d.values(), testing::ElementsAre(2 * value + 10));
    }
  });
}

}  // namespace
}  // namespace peerloom::test
