// One rank of the start-up benchmark: joins its job, makes one all-reduce, checks it, and prints the time on
// the monotonic clock, in nanoseconds. start_up.py reads the same clock before it starts the job.

#include <array>
#include <chrono>
#include <cstdio>

#include "peerloom/peerloom.hpp"

int main() {
  try {
    auto world = peerloom::Group::from_environment({.backend = peerloom::Backend::cpu});
    std::array values{static_cast<float>(world.rank() + 1)};
    world.all_reduce(values, values);
    const std::chrono::nanoseconds done = std::chrono::steady_clock::now().time_since_epoch();
    if (2 * values[0] != static_cast<float>(world.size() * (world.size() + 1))) {
      std::fprintf(stderr, "rank %d: wrong sum %g\n", world.rank(), values[0]);
      return 1;
    }
    std::printf("%lld\n", static_cast<long long>(done.count()));
    return 0;
  } catch (const peerloom::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
