#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ops/engine.hpp"
#include "plan/file/load.hpp"
#include "tune/outcome.hpp"

namespace peerloom::tune {

/// What to tune: each collective, for each type and kind of buffer, at each size.
struct Job {
  std::vector<Collective> collectives{};
  std::vector<DataType> types{DataType::float32};
  std::vector<Buffers> buffers{Buffers::plain, Buffers::symmetric};
  /// From the smallest up. Each is rounded down to whole elements per rank.
  std::vector<std::size_t> sizes{};
  bool in_place = false;
  std::vector<plan::LoadedPlan> plans{};
  /// Rank 0's is added to, unless it is empty.
  std::string file{};
  /// After so long, the sizes that are left stay untuned. By default it depends on the backend.
  std::optional<double> seconds{};
};

/// Throws an `InvalidArgument` that says what is wrong with the job for so many ranks.
void check(const Job& job, int ranks);

/// Each may be empty.
struct Observer {
  /// Asked many times a second, with the share that is done. A no on any rank ends the run.
  std::function<bool(double done)> proceed{};
  /// The series has just got its last contest.
  std::function<void(const Series& series, double done)> on_contest{};
  std::function<void(const std::string& line)> on_drop{};
};

/// Collective, with the same job on all ranks. The group follows what was found, even if the run ended early.
Outcome run(ops::Engine& engine, const Job& job, const Observer& observer);

}  // namespace peerloom::tune
