// How long it takes to build and verify large plans, and how much memory.

#include "plan/verify.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <chrono>
#include <string_view>

#include "algorithms/catalog.hpp"

namespace {

using namespace peerloom;

/// Prints a row, and returns whether the plan is sound.
bool measure(const algorithms::Algorithm& algorithm, int ranks, int ranks_per_host) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  const auto start = Clock::now();
  const plan::Plan plan = algorithm.build_on_hosts(ranks, ranks_per_host);
  const auto built = Clock::now();
  const plan::Report report = plan::verify(plan);
  const auto verified = Clock::now();

  std::size_t steps = 0;
  for (const auto& list : plan.steps) steps += list.size();
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("{:<18}{:>6}{:>10}{:>10.3f}{:>10.3f}{:>10}\n", algorithm.name, ranks, steps,
             Seconds(built - start).count(), Seconds(verified - built).count(), usage.ru_maxrss / 1024);
  for (const plan::Finding& finding : report.findings) fmt::print(stderr, "{}\n", finding.message);
  return report.sound();
}

}  // namespace

int main() {
  constexpr int ranks_per_host = 8;
  fmt::print("{:<18}{:>6}{:>10}{:>10}{:>10}{:>10}\n", "all_reduce", "ranks", "steps", "build s", "verify s",
             "peak MiB");
  bool sound = true;
  for (const algorithms::Algorithm& algorithm : algorithms::catalog()) {
    if (algorithm.collective == Collective::all_reduce) sound &= measure(algorithm, 64, ranks_per_host);
  }
  sound &= measure(algorithms::find(Collective::all_reduce, "hierarchical"), 1024, ranks_per_host);
  return sound ? 0 : 1;
}
