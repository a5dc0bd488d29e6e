#pragma once

#include <chrono>
#include <vector>

#include "tune/report.hpp"

namespace peerloom::ops {
class Engine;
}

namespace peerloom::tune {

template <class Work>
float microseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<float, std::micro>(std::chrono::steady_clock::now() - start).count();
}

/// Collective. Takes the slowest rank's time for each sample, and then the median of those.
double median_of_slowest(ops::Engine& engine, std::vector<float> times);

Conditions conditions_of(ops::Engine& engine, const Workload& workload, bool pinned);

}  // namespace peerloom::tune
