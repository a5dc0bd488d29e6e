// One measurement of the kernel cache, in a new process. kernel_cache.py runs it, and sets the cache's
// folder.
//
//   kernel_cache build BACKEND [TARGET]     seconds for a first Bundle::build and a later one; its origin
//   kernel_cache call BACKEND RANKS BYTES   seconds for threads to start, and for their first all-reduce

#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include "peerloom/peerloom.hpp"

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// About as long as a generated collective.
peerloom::Source sample() {
  return {.text = std::string(2000, ' ') + R"(
#include "peerloom/device/kernel.hpp"
using namespace peerloom::device;
PEERLOOM_ENTRY void pass(Peers peers, float* data, u64* word, u64 count) {
  block_put_signal(peers, data + count, data, count, word, Signal::add, 1, (peers.rank + 1) % peers.size);
  if (block_wait_signal(peers, word, Compare::greater, 0)) data[thread_index()] += data[count + thread_index()];
})"};
}

template <class Build>
void time_builds(const Build& build) {
  constexpr int repeats = 100'000;
  Clock::time_point start = Clock::now();
  const peerloom::Origin origin = build().origin();
  const double first = seconds_since(start);
  start = Clock::now();
  for (int i = 0; i < repeats; ++i) build();
  std::printf("%g %g %s\n", first, seconds_since(start) / repeats,
              origin == peerloom::Origin::disk ? "disk" : "compiler");
}

void time_first_call(peerloom::Backend backend, int ranks, std::size_t bytes) {
  peerloom::Device(backend).allocate(1);  // The driver's own start is not Peerloom's.
  const Clock::time_point start = Clock::now();
  const auto body = [&](peerloom::Group& group) {
    const double started = seconds_since(start);
    const peerloom::Buffer buffer = group.device().allocate(bytes);
    const std::span data(static_cast<float*>(buffer.data()), bytes / sizeof(float));
    const Clock::time_point call = Clock::now();
    group.all_reduce(data, data);
    if (group.rank() == 0) std::printf("%g %g\n", started, seconds_since(call));
  };
  peerloom::run_threads(ranks, body, {.backend = backend});
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto backend = words.at(1) == "sycl" ? peerloom::Backend::sycl : peerloom::Backend::cuda;
  const peerloom::Source source = sample();
  if (words.at(0) == "call") {
    time_first_call(backend, std::stoi(words.at(2)), std::stoull(words.at(3)));
  } else if (words.size() > 2) {
    const std::vector targets{words[2]};
    time_builds([&] { return peerloom::Bundle::build_for_targets(source, backend, targets); });
  } else {
    const std::vector devices{peerloom::Device(backend)};
    devices[0].allocate(1);
    time_builds([&] { return peerloom::Bundle::build(source, devices); });
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
