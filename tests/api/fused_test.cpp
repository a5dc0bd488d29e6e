// Products and norms with their collectives. Every rank makes the whole operands, and passes its share.

#include "peerloom/fused.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <deque>

#include "api/internals.hpp"
#include "base/tensor.hpp"
#include "ops/collectives.hpp"
#include "ops/fused/product.hpp"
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
PEERLOOM_RANK_SUITE(FusedOnGpus, std::array{cuda_threads});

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

/// How a rank's operands lie in memory.
enum class Lie : std::uint8_t { dense, weights_by_column, by_column, awkward };

Lie besides_weights(Lie lie) { return lie == Lie::weights_by_column ? Lie::dense : lie; }

RandomTensor random(Group& group, DataType type, std::int64_t rows, std::int64_t columns, Lie lie,
                    std::uint64_t seed, double scale = 1) {
  const Dimensions strides = lie == Lie::dense ? Dimensions{columns, 1} : Dimensions{1, rows};
  return {Internals::engine(group).device(),
          {nullptr, type, {rows, columns}, strides},
          seed,
          scale,
          lie == Lie::awkward};
}

/// Every element of a small result, and some of each row of a larger one.
template <class Expect>
void expect_rows(const RandomTensor& d, std::int64_t depth, const Expect& expect) {
  const std::int64_t rows = d.on_device().shape[0];
  const std::int64_t columns = d.on_device().shape[1];
  const std::int64_t step = 1 + rows * columns * (depth + 8) / 2'000'000;
  for (std::int64_t i = 0; i < rows * columns; i += step | 1) {
    const tune::Expectation due = expect(i / columns, i % columns);
    ASSERT_NEAR(d.at(0, i / columns, i % columns), due.value, due.allowed)
        << "at " << i / columns << ", " << i % columns << " of " << rows << " x " << columns << " x "
        << depth;
  }
  for (std::int64_t i = 0; i < rows * columns; ++i)
    ASSERT_FALSE(std::isnan(d.at(0, i / columns, i % columns))) << i;
  EXPECT_EQ(d.count_strays(), 0U);
}

void check_gathering(Group& group, DataType type, Extents extents, Lie lie, bool keeps_rows) {
  const auto [rows, columns, depth] = extents;
  const std::int64_t all = rows * group.size();
  const Lie others = besides_weights(lie);
  const RandomTensor whole = random(group, type, all, depth, others, 1);
  const RandomTensor b =
      random(group, type, depth, columns, lie, 10 + group.rank(), 2 / std::sqrt(depth + 1.0));
  const RandomTensor c = random(group, type, all, columns, others, 2);
  const RandomTensor bias = random(group, type, {columns}, 3);
  RandomTensor d = random(group, type, all, columns, others, 4);
  RandomTensor gathered = random(group, type, all, depth, others, 5);
  d.spoil();
  group.barrier();
  all_gather_matmul(group,
                    {share(group, whole, 0), b.on_device(), d.on_device(), c.on_device(), bias.on_device()},
                    {}, keeps_rows ? std::optional(gathered.on_device()) : std::nullopt);
  group.barrier();
  d.download();
  gathered.download();
  expect_rows(d, depth, [&](std::int64_t row, std::int64_t column) {
    return tune::expectation_at({&whole, &b, &c, &bias}, {type}, 0, row, column);
  });
  if (keeps_rows) {
    expect_rows(gathered, 0, [&](std::int64_t row, std::int64_t column) {
      return tune::Expectation{whole.at(0, row, column), 0};
    });
  }
  Internals::engine(group).meet();
}

/// `all_reduce` gets `spare_rows` more than the ranks can share equally.
void check_reducing(Group& group, DataType type, Extents extents, Lie lie, std::int64_t spare_rows = 0,
                    std::optional<Tile> tile = {}) {
  const auto [rows, columns, depth] = extents;
  const GemmOptions plan{type, Activation::relu};
  const std::int64_t all = rows * group.size() + spare_rows;
  const Lie others = besides_weights(lie);
  std::deque<RandomTensor> as;
  std::deque<RandomTensor> bs;
  for (int rank = 0; rank < group.size(); ++rank) {
    as.push_back(random(group, type, all, depth, others, 10 + rank));
    bs.push_back(random(group, type, depth, columns, lie, 100 + rank, 1 / std::sqrt(depth + 1.0)));
  }
  const RandomTensor bias = random(group, type, {columns}, 200 + group.rank());
  RandomTensor whole = random(group, type, all, columns, others, 4);
  RandomTensor part = random(group, type, rows, columns, others, 5);
  whole.spoil();
  part.spoil();
  group.barrier();
  Product product{.a = as[group.rank()].on_device(),
                  .b = bs[group.rank()].on_device(),
                  .d = whole.on_device(),
                  .bias = bias.on_device(),
                  .alpha = 2};
  matmul_all_reduce(group, product, {.activation = plan.activation, .tile = tile, .stream = group.stream()});
  product.a = product.a.slice(0, 0, all - spare_rows);
  product.d = part.on_device();
  matmul_reduce_scatter(group, product, {.activation = plan.activation, .tile = tile});
  group.barrier();
  whole.download();
  part.download();
  const auto due = [&](std::int64_t row, std::int64_t column) {
    std::vector<tune::Expectation> products;
    products.reserve(as.size());
    for (std::size_t rank = 0; rank < as.size(); ++rank)
      products.push_back(
          tune::expectation_at({.a = &as[rank], .b = &bs[rank], .alpha = 2}, {type}, 0, row, column));
    return tune::expectation_of_sum(products, bias.at(0, 0, column), plan);
  };
  expect_rows(whole, depth * group.size(), due);
  expect_rows(part, depth * group.size(),
              [&, first = group.rank() * rows](std::int64_t row, std::int64_t column) {
                return due(first + row, column);
              });
  Internals::engine(group).meet();
}

TEST_P(FusedCalls, AllGatherMatmulMultipliesAllRanksRowsAndKeepsThem) {
  for (const int ranks : on_sycl() ? std::vector{3 - across_hosts()} : std::vector{1 + across_hosts(), 3}) {
    run(ranks, [](Group& group) {
      // The fourth has rows too long for one kernel, and takes more than one piece. The last takes more
      // rounds than there are slots.
      for (const Extents extents : {Extents{5, 33, 20},
                                    {0, 4, 4},
                                    {3, 4, 0},
                                    {6, 2, 600'000},
                                    {130, 8, 8},
                                    {7, group.rank() * 8, 520},
                                    {19'000 / group.size(), 16, 24}}) {
        for (const bool keeps_rows : {true, false})
          check_gathering(group, bfloat16, extents, Lie::dense, keeps_rows);
      }
    });
  }
}

TEST_P(FusedCalls, ReducingProductsSumOverRanksAndThenActivate) {
  for (const int ranks : on_sycl() ? std::vector{3 - across_hosts()} : std::vector{1 + across_hosts(), 3}) {
    run(ranks, [](Group& group) {
      // As above. From the fifth on, an all-reduce takes two hops.
      for (const Extents extents : {Extents{5, 33, 7},
                                    {0, 4, 4},
                                    {3, 4, 0},
                                    {4, 400'000, 1},
                                    {30, 3'000, 2},
                                    {19'000 / group.size(), 21, 3}})
        check_reducing(group, float32, extents, Lie::dense, extents.rows % 3);
    });
  }
}

TEST_P(FusedOnGpus, ProductsTakeEveryTileAndWayOfLying) {
  run(4, [](Group& group) {
    // The ranks need not have the same kernel.
    const Lie mixed = group.rank() == 1 ? Lie::awkward : Lie::weights_by_column;
    for (const Lie lie : {Lie::weights_by_column, mixed}) {
      for (const Extents extents :
           {Extents{4, 520, 136}, {100, 1'032, 264}, {330, 4'096, 72}, {5'000, 264, 64}}) {
        check_gathering(group, bfloat16, extents, lie, true);
        check_reducing(group, bfloat16, extents, lie, 3);
      }
    }
    // Few rows fill the workspace, so that parts are shorter than tiles.
    check_gathering(group, float16, {300, 136, 20'000}, Lie::dense, false);
    check_reducing(group, float16, {300, 20'000, 8}, mixed);
    // Every operand is aligned. In the last, the parts of a column are not.
    check_gathering(group, bfloat16, {4, 64, 64}, Lie::by_column, true);
    for (const std::int64_t rows : {8, 520, 514})
      check_reducing(group, bfloat16, {rows, 64, 64}, Lie::by_column);
  });
}

TEST_P(FusedOnGpus, EightRanksMayEachSetATile) {
  run(8, [](Group& group) {
    const Tile tile = group.rank() % 2 == 0 ? Tile{64, 128} : Tile{128, 192};
    for (const Extents extents : {Extents{2, 264, 72}, {300, 520, 64}})
      check_reducing(group, bfloat16, extents, Lie::dense, 1, tile);
    check_gathering(group, bfloat16, {300, 264, 64}, Lie::dense, true);
  });
}

TEST_P(FusedCalls, AllReduceRmsNormUpdatesTheResidualAndNormalisesIt) {
  options().staging_bytes = 4 * mib;
  run(3 - across_hosts(), [](Group& group) {
    // On a device, the last two take flags and not packets, and then separate kernels.
    for (const auto& [rows, width] : {std::pair<std::int64_t, std::int64_t>(3, 2'500),
                                      {1, 4},
                                      {0, 8},
                                      {70, 20},
                                      {2, 20'000},
                                      {2, 9'001},
                                      {40, 8'192},
                                      {70, 8'192}}) {
      std::deque<RandomTensor> inputs;
      std::vector<const RandomTensor*> summed;
      summed.reserve(group.size());
      for (int rank = 0; rank < group.size(); ++rank)
        summed.push_back(&inputs.emplace_back(random(group, float16, {rows, width}, rank)));
      RandomTensor output = random(group, float16, {rows, width}, group.rank());
      const RandomTensor before = random(group, float16, {rows, width}, 10 + group.rank());
      RandomTensor residual = random(group, float16, {rows, width}, 10 + group.rank());
      const RandomTensor weight = random(group, float16, 1, width, Lie::awkward, 20);
      group.barrier();
      all_reduce_rms_norm(group, {output.view(), residual.view(), weight.view(), output.view(), 0.25F});
      group.barrier();
      output.download();
      residual.download();
      EXPECT_EQ(tune::count_wrong_norms({summed, &before, &weight, 0.25}, residual, output), 0U) << width;
      EXPECT_EQ(output.count_strays() + residual.count_strays(), 0U);
      Internals::engine(group).meet();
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

TEST_P(FusedOnGpus, AKernelWhosePeerSendsNothingTimesOut) {
  run(2, [](Group& group) {
    ops::Engine& engine = Internals::engine(group);
    const RandomTensor a = random(group, bfloat16, {64, 64}, 1);
    const RandomTensor d = random(group, bfloat16, {64, 64}, 2);
    const Product product{a.on_device(), a.on_device(), d.on_device()};
    matmul_all_reduce(group, product);
    engine.meet();
    if (group.rank() == 0) {
      group.set_timeout(std::chrono::seconds(1));
      EXPECT_TRUE(
          throws<Timeout>([&] { matmul_all_reduce(group, product); }, {"the kernel of a fused product"}));
      return;
    }
    const auto call =
        ops::fused::call_for(group::Call::Kind::matmul, Collective::all_reduce, bfloat16, 64, 64);
    engine.member().agree(call, {});
    engine.collectives().barrier(group.stream(), call);
    EXPECT_THROW(engine.meet(), Timeout);
  });
}

TEST_P(FusedOnGpus, GraphsReplayTensorCores) {
  run(2, [](Group& group) {
    ops::Engine& engine = Internals::engine(group);
    const RandomTensor a = random(group, bfloat16, {400, 64}, 1);
    const RandomTensor b = random(group, bfloat16, {64, 264}, 2, 0.25);
    RandomTensor d = random(group, bfloat16, {400, 264}, 3);
    const Product product{share(group, a, 0), b.on_device(), d.on_device()};
    all_gather_matmul(group, product);
    engine.meet();
    const auto graph = engine.device().accelerator()->capture(
        group.stream(), [&] { all_gather_matmul(group, product, {.stream = group.stream()}); });
    for (int replay = 0; replay < 3; ++replay) {
      d.spoil();
      engine.meet();
      graph->launch(group.stream());
      group.synchronize(group.stream());
      engine.meet();
      d.download();
      EXPECT_EQ(tune::count_wrong(d, {&a, &b}, {bfloat16}), 0U);
    }
  });
}

TEST_P(FusedOnGpus, GraphsReplayWithNewData) {
  run(2, [](Group& group) {
    ops::Engine& engine = Internals::engine(group);
    const DeviceArray<float> a(group, {0, 0});
    const DeviceArray<float> b(group, {1, 10});
    const DeviceArray<float> d(group, {0});
    const Product product{Tensor::of(a.data(), {1, 2}), Tensor::of(b.data(), {2, 1}),
                          Tensor::of(d.data(), {1, 1})};
    const DeviceArray<float> row(group, {0, 0});
    const DeviceArray<float> residual(group, {0, 0});
    const RmsNorm norm{a.span(), residual.span(), b.span(), row.span()};
    matmul_all_reduce(group, product);
    all_reduce_rms_norm(group, norm);
    engine.meet();
    const auto graph = engine.device().accelerator()->capture(group.stream(), [&] {
      matmul_all_reduce(group, product, {.stream = group.stream()});
      all_reduce_rms_norm(group, norm, group.stream());
    });
    for (const float value : {1.0F, 2.0F}) {
      upload(group, a.span(), {value, static_cast<float>(group.rank())});
      engine.meet();
      graph->launch(group.stream());
      group.synchronize(group.stream());
      engine.meet();
      EXPECT_THAT(d.values(), testing::ElementsAre(2 * value + 10));
      EXPECT_THAT(residual.values(), testing::ElementsAre(value * (value + 1), value));
    }
  });
}

}  // namespace
}  // namespace peerloom::test
