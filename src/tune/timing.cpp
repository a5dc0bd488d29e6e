#include "tune/timing.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "tune/line_up.hpp"

namespace peerloom::tune {

double median_of_slowest(ops::Engine& engine, std::vector<float> times) {
  using Batch = std::array<float, group::Contribution::capacity / sizeof(float)>;
  for (std::span<float> rest = times; !rest.empty();) {
    Batch mine{};
    const std::size_t length = std::min(rest.size(), mine.size());
    std::copy_n(rest.begin(), length, mine.begin());
    for (const Batch& theirs : gather(engine, mine)) {
      for (std::size_t i = 0; i < length; ++i) rest[i] = std::max(rest[i], theirs[i]);
    }
    rest = rest.subspan(length);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

Conditions conditions_of(ops::Engine& engine, const Workload& workload, bool pinned) {
  return {.workload = workload,
          .ranks = engine.size(),
          .threads = engine.size() > workload.hosts && engine.member().one_process(),
          .backend = engine.device().backend(),
          .device = engine.device().name(),
          .ranks_per_device = engine.ranks_per_device(),
          .pinned = pinned};
}

}  // namespace peerloom::tune
