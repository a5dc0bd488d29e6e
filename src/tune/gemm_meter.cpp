#include "tune/gemm_meter.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/gemm/multiplier.hpp"
#include "tune/gemm_case.hpp"
#include "tune/timing.hpp"

namespace peerloom::tune {

GemmRow measure_gemm(Backend backend, const GemmOptions& plan, const GemmShape& shape) {
  backend::Device& device = backend::open(backend, 0);
  ops::gemm::Multiplier multiplier(device, plan, resolve({}));
  const auto [m, n, k, transposed] = shape;
  const RandomTensor a(device, {nullptr, plan.type, {m, k}, {k, 1}}, 1);
  const RandomTensor b(device, {nullptr, plan.type, {k, n}, transposed ? Dimensions{1, k} : Dimensions{n, 1}},
                       2, 1 / std::sqrt(static_cast<double>(k + 1)));
  RandomTensor d(device, {nullptr, plan.type, {m, n}, {n, 1}}, 3);
  const Product product{a.on_device(), b.on_device(), d.on_device()};
  multiplier.compile(product);

  const auto queue = device.create_queue();
  const Stream stream = queue->stream();
  std::unique_ptr<backend::Graph> graph;
  const auto turn = [&] {
    return microseconds_of([&] {
      graph ? graph->launch(stream) : multiplier.run(product, stream);
      device.synchronize(stream);
    });
  };
  turn();
  int calls = 1;
  if (backend::Accelerator* accelerator = device.accelerator();
      accelerator != nullptr && accelerator->has_graphs()) {
    constexpr float replay_us = 20'000;
    calls = static_cast<int>(std::clamp(replay_us / turn(), 2.0F, 200.0F));
    graph = accelerator->capture(stream, [&] {
      for (int call = 0; call < calls; ++call) multiplier.run(product, stream);
    });
    turn();  // A graph's first replay is slow.
  }
  std::array<float, 7> times{};
  std::ranges::generate(times, turn);
  std::ranges::sort(times);
  d.download();
  constexpr std::size_t sample = 1000;
  return {times[times.size() / 2] / static_cast<double>(calls), count_wrong(d, {&a, &b}, plan, sample)};
}

}  // namespace peerloom::tune
