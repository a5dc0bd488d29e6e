#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "peerloom/export.hpp"
#include "peerloom/group.hpp"
#include "peerloom/plan.hpp"
#include "peerloom/types.hpp"

namespace peerloom {

struct TuningOptions {
  /// Any of all-reduce, all-gather, reduce-scatter and all-to-all.
  std::vector<Collective> collectives{Collective::all_reduce};
  std::vector<DataType> types{DataType::float32};
  /// Of a call's larger buffer. Each size is `factor` times the one before.
  std::size_t min_bytes = 16;
  std::size_t max_bytes = std::size_t{16} << 20;
  std::size_t factor = 4;
  /// Whether the calls that are timed are in place.
  bool in_place = false;
  /// Candidates beside the built-in algorithms.
  std::vector<Plan> plans{};
  /// A tuning file that rank 0 adds the results to, unless this is empty.
  std::string file{};
  /// The sizes that are left after so long stay untuned. For each type, 50 s on the CPU backend and 160 s on
  /// the others.
  std::optional<std::chrono::duration<double>> time_limit{};
  /// Called many times a second with the share that is done. False, on any rank, ends tuning with what it
  /// has. It must not use the group.
  std::function<bool(double done)> progress{};
};

/// What tuning found at one size.
struct TunedSize {
  Collective collective = Collective::all_reduce;
  DataType type = DataType::float32;
  bool symmetric = false;
  std::size_t bytes = 0;
  double default_us = 0;
  /// The same as `default_us` if nothing beat the default by more than noise.
  double tuned_us = 0;
  /// The winner, for people to read.
  std::string choice{};
};

struct TuningResult {
  std::vector<TunedSize> sizes{};
  /// A line for each candidate that failed, with the reason.
  std::vector<std::string> dropped{};
  /// False if `progress` or the time limit ended it.
  bool complete = true;
};

/// Collective, with the same options on all ranks but for `file` and `progress`. Finds the fastest plan for
/// each size, as `peerloom tune` does. The group, and those split from it later, take the winners from then
/// on.
PEERLOOM_API TuningResult autotune(Group& group, const TuningOptions& options = {});

}  // namespace peerloom
