#include "tune/fused_meter.hpp"

#include <algorithm>
#include <array>
#include <deque>

#include "base/arithmetic.hpp"
#include "ops/fused/fused.hpp"
#include "ops/fused/norm.hpp"
#include "tune/batch.hpp"

namespace peerloom::tune {
namespace {

RandomTensor random_rows(ops::Engine& engine, DataType type, std::int64_t rows, std::int64_t width,
                         int seed) {
  return {engine.device(), {nullptr, type, {rows, width}, {width, 1}}, static_cast<std::uint64_t>(seed)};
}

/// Of `all`, which has as many for each rank.
View block_of(const RandomTensor& all, int rank, int ranks) {
  const View whole = all.view();
  const std::size_t count = whole.count / static_cast<std::size_t>(ranks);
  return {static_cast<std::byte*>(whole.data) + rank * count * size_of(whole.type), count, whole.type};
}

}  // namespace

Conditions FusedMeter::conditions(DataType type) const {
  Workload workload{.type = type};
  workload.hosts = std::ranges::max(engine_.member().hosts()) + 1;
  return conditions_of(engine_, workload, pinning_.all_pinned());
}

double FusedMeter::warm(const std::function<void()>& call) {
  std::vector<float> time(1);
  for (int turn = 0; turn < 2; ++turn) {
    line_up_.wait();
    time[0] = microseconds_of([&] {
      call();
      engine_.synchronize(engine_.stream());
    });
    engine_.meet();
  }
  return median_of_slowest(engine_, time);
}

FusedRow FusedMeter::time(const Ways& ways, std::size_t wrong) {
  const std::function<void()> separate = [&] {
    if (ways.collective_first) ways.collective();
    ways.compute();
    if (!ways.collective_first) ways.collective();
  };
  std::deque<Batch> batches;
  for (const auto* way : {&ways.fused, &ways.compute, &ways.collective, &separate}) {
    batches.emplace_back(engine_.device(), engine_.stream(), *way, warm(*way));
    engine_.meet();
  }
  // In turns, since a GPU slows down as it warms up. A graph's first replay is slow, and does not count.
  constexpr int turns = 7;
  std::array<std::vector<float>, 4> times;
  for (int turn = -1; turn < turns; ++turn) {
    for (std::size_t way = 0; way < times.size(); ++way) {
      line_up_.wait();
      const float time = batches[way].microseconds();
      engine_.synchronize();
      if (turn >= 0) times.at(way).push_back(time);
    }
  }
  FusedRow row{median_of_slowest(engine_, times[0]), median_of_slowest(engine_, times[1]),
               median_of_slowest(engine_, times[2]), median_of_slowest(engine_, times[3])};
  for (const std::size_t theirs : gather(engine_, wrong)) row.wrong += theirs;
  return row;
}

std::size_t FusedMeter::count_wrong_sums(const GemmOperands& operands, const GemmOptions& plan,
                                         bool scattered) {
  using Sample = std::array<Expectation, group::Contribution::capacity / sizeof(Expectation)>;
  const auto all_rows = static_cast<std::uint64_t>(operands.a.on_device().shape[0]);
  const Dimensions& own = operands.d.on_device().shape;
  const auto place = [&](std::size_t i) {
    return std::pair<std::int64_t, std::int64_t>(scramble(2 * i) % all_rows,
                                                 scramble(2 * i + 1) % static_cast<std::uint64_t>(own[1]));
  };
  std::size_t wrong = 0;
  for (std::size_t first = 0; first < 1000; first += Sample().size()) {
    Sample mine;
    for (std::size_t i = 0; i < mine.size(); ++i) {
      const auto [row, column] = place(first + i);
      mine[i] = expectation_at({&operands.a, &operands.b}, {plan.type, Activation::none, plan.tf32}, 0, row,
                               column);
    }
    const std::vector<Sample> all = gather(engine_, mine);
    for (std::size_t i = 0; i < mine.size(); ++i) {
      const auto [row, column] = place(first + i);
      if (scattered && row / own[0] != engine_.rank()) continue;
      std::vector<Expectation> products(all.size());
      std::ranges::transform(all, products.begin(), [&](const Sample& theirs) { return theirs[i]; });
      if (!expectation_of_sum(products, 0, plan).admits(operands.d.at(0, row % own[0], column))) ++wrong;
    }
  }
  return wrong;
}

FusedRow FusedMeter::measure_product(Collective collective, const GemmOptions& plan, const GemmShape& shape) {
  const int rank = engine_.rank();
  const int ranks = engine_.size();
  const Stream stream = engine_.stream();
  const bool gathers = collective == Collective::all_gather;
  const bool scatters = collective == Collective::reduce_scatter;
  GemmOperands operands(engine_.device(), plan.type, shape, scatters ? shape.m / ranks : shape.m,
                        gathers ? 0 : rank, rank);
  // What lies between the two separate steps.
  const RandomTensor between = random_rows(engine_, plan.type, shape.m, gathers ? shape.k : shape.n, 0);
  Product whole{operands.a.on_device(), operands.b.on_device(), operands.d.on_device()};
  Product alone = whole;
  (gathers ? alone.a : alone.d) = between.on_device();
  if (gathers) whole.a = whole.a.slice(0, rank * (shape.m / ranks), shape.m / ranks);
  ops::gemm::Multiplier multiplier(engine_.device(), plan, engine_.member().settings());
  engine_.meet();
  multiplier.compile(alone);
  engine_.meet();

  const FusedOptions options{plan.activation, plan.tf32, plan.tile, stream};
  const ops::Request request{collective, gathers ? block_of(operands.a, rank, ranks) : between.view(),
                             gathers ? between.view() : operands.d.view(), Reduce::sum, stream};
  const Ways ways{.fused =
                      [&] {
                        gathers ? engine_.fused().all_gather_matmul(whole, options, {})
                                : engine_.fused().matmul_reduce(collective, whole, options);
                      },
                  .compute = [&] { multiplier.run(alone, stream); },
                  .collective = [&] { engine_.run(request); },
                  .collective_first = gathers};
  warm(ways.fused);
  operands.d.download();
  return time(ways, gathers ? count_wrong(operands.d, {&operands.a, &operands.b}, plan, 1000)
                            : count_wrong_sums(operands, plan, scatters));
}

FusedRow FusedMeter::measure_norm(DataType type, std::int64_t rows, std::int64_t width) {
  std::deque<RandomTensor> inputs;
  for (int rank = 0; rank < engine_.size(); ++rank)
    inputs.push_back(random_rows(engine_, type, rows, width, rank));
  const RandomTensor before = random_rows(engine_, type, rows, width, max_ranks);
  RandomTensor residual = random_rows(engine_, type, rows, width, max_ranks);
  const RandomTensor weight = random_rows(engine_, type, 1, width, max_ranks + 1);
  RandomTensor output = random_rows(engine_, type, rows, width, max_ranks + 2);
  const RmsNorm norm{inputs[engine_.rank()].view(), residual.view(), weight.view(), output.view()};
  const Stream stream = engine_.stream();
  ops::fused::NormKernels* const kernels = engine_.fused().norm_kernels();
  engine_.meet();
  if (kernels != nullptr) kernels->load({.kind = group::Call::Kind::load, .type = type});
  const Ways ways{
      .fused = [&] { engine_.fused().all_reduce_rms_norm(norm, stream); },
      .compute =
          [&] {
            kernels != nullptr ? kernels->normalise(norm, stream) : ops::fused::normalise_on_host(norm);
          },
      .collective =
          [&] {
            engine_.run(ops::Request{Collective::all_reduce, norm.input, norm.output, Reduce::sum, stream});
          },
      .collective_first = true};
  ways.fused();
  engine_.synchronize(stream);
  engine_.meet();
  residual.download();
  output.download();
  std::vector<const RandomTensor*> summed(inputs.size());
  std::ranges::transform(inputs, summed.begin(), [](const RandomTensor& input) { return &input; });
  return time(ways, count_wrong_norms({summed, &before, &weight, norm.epsilon}, residual, output));
}

}  // namespace peerloom::tune
