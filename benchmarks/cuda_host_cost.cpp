// What it costs the host to enqueue a warm all-reduce, beside a bare launch of an empty kernel by the driver.
// It prints JSON, in microseconds.

#include <fmt/core.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <vector>

#include "backend/compiler.hpp"
#include "backend/cuda/driver.hpp"
#include "backend/device.hpp"
#include "peerloom/group.hpp"

namespace {

using namespace peerloom;

/// Few enough that no queue of the driver's fills.
constexpr int calls = 100;
constexpr int rounds = 51;

/// The ranks enqueue in turn, as they would from processes of their own, and not through one lock at once.
template <class Enqueue>
double median_us(Group& group, std::barrier<>& turns, Stream stream, const Enqueue& enqueue) {
  enqueue();
  std::vector<double> times;
  for (int round = 0; round < rounds; ++round) {
    group.synchronize(stream);
    turns.arrive_and_wait();
    if (group.rank() == 1) turns.arrive_and_wait();
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) enqueue();
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    if (group.rank() == 0) turns.arrive_and_wait();
    turns.arrive_and_wait();
  }
  group.synchronize(stream);
  std::ranges::sort(times);
  return times[rounds / 2] / calls;
}

}  // namespace

int main() try {
  backend::Accelerator& gpu = *backend::open(Backend::cuda, 0).accelerator();
  const backend::Binary binary =
      backend::compiler(Backend::cuda)
          .compile({.text = R"(extern "C" __global__ void empty() {})"}, gpu.target());
  const backend::Kernel empty = gpu.load(binary, {}).kernels.at(0);
  std::barrier turns(2);
  const auto body = [&](Group& group) {
    // As in a program that uses CUDA itself.
    const backend::cuda::Driver& driver = backend::cuda::driver();
    backend::cuda::Handle context = nullptr;
    driver.retain_primary_context(&context, 0);
    driver.push_context(context);
    const auto queue = gpu.create_queue();
    const Stream stream = queue->stream();
    const Symmetric<float> symmetric = group.allocate<float>(512);
    const Buffer plain = group.device().allocate(2048);
    const auto all_reduce = [&](float* data) {
      return median_us(group, turns, stream, [&] {
        group.all_reduce(std::span(data, 256), std::span(data + 256, 256), Reduce::sum, {.stream = stream});
      });
    };
    const double bare_us = median_us(group, turns, stream, [&] {
      driver.launch(empty.native, 1, 1, 1, 32, 1, 1, 0, stream.native, nullptr, nullptr);
    });
    const double plain_us = all_reduce(static_cast<float*>(plain.data()));
    const double symmetric_us = all_reduce(symmetric.local().data());
    if (group.rank() != 0) return;
    fmt::print(R"({{"bare_us": {:.3f}, "plain_us": {:.3f}, "symmetric_us": {:.3f}, "rows": []}})"
               "\n",
               bare_us, plain_us, symmetric_us);
  };
  run_threads(2, body, {.backend = Backend::cuda, .device = 0});
} catch (const std::exception& error) {
  fmt::print(stderr, "cuda_host_cost: {}\n", error.what());
  return 1;
}
