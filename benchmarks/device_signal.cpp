// The time that the device API's signal takes one way, beside that of a bare kernel in the same run.
//
//   PEERLOOM_BACKEND=cuda device_signal [TRIPS]                        two threads
//   PEERLOOM_BACKEND=sycl peerloom run -n 2 -- device_signal [TRIPS]   two processes

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "peerloom/peerloom.hpp"

namespace {

void measure(peerloom::Group& group, std::uint64_t trips) {
  constexpr std::size_t repeats = 11;
  const peerloom::Bundle bundle = group.load(peerloom::Source::from_file(PEERLOOM_KERNELS));
  const std::array kernels{bundle.kernel("bare"), bundle.kernel("with_api")};
  const auto word = group.allocate<std::uint64_t>(1);
  const peerloom::device::Peers peers = group.peers(word.window());

  std::array<std::array<double, repeats>, 2> times{};
  std::uint64_t turns = 0;
  // In turns, so that both meet the same state of the machine.
  for (std::size_t run = 0; run < 2 * repeats; ++run, turns += trips) {
    group.barrier();
    const auto start = std::chrono::steady_clock::now();
    group.launch(kernels[run % 2], {},
                 {peers, word.local().data(), word.peer(1 - group.rank()).data(), turns + 1, turns + trips});
    const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
    times[run % 2][run / 2] = taken.count() / static_cast<double>(2 * trips);
  }
  if (group.rank() != 0) return;
  std::printf("%s, median of %zu runs of %llu round trips\n", group.device().name().c_str(), repeats,
              static_cast<unsigned long long>(trips));
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    std::ranges::sort(times[i]);
    std::printf("%-8s  %.3f us one way (%.3f to %.3f)\n", kernels[i].name().c_str(), times[i][repeats / 2],
                times[i].front(), times[i].back());
  }
  std::printf("ratio     %.2f (target: at most 1.2)\n", times[1][repeats / 2] / times[0][repeats / 2]);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::uint64_t trips = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 50'000;
  auto world = peerloom::Group::from_environment();
  if (trips == 0 || world.size() > 2)
    throw peerloom::InvalidArgument("it takes two ranks, and at least one trip");
  if (world.size() == 2) {
    measure(world, trips);
  } else {
    world.close();
    peerloom::run_threads(2, [&](peerloom::Group& group) { measure(group, trips); });
  }
  return 0;
} catch (const peerloom::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
