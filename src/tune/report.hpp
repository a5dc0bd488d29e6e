#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "ops/tuning/recipe.hpp"
#include "tune/workload.hpp"
#include "tune/workspace.hpp"

namespace peerloom::tune {

/// All that a figure depends on, other than the size.
struct Conditions {
  Workload workload{};
  int ranks = 1;
  /// Whether all ranks are threads of one process.
  bool threads = false;
  Backend backend = Backend::cpu;
  /// The name of this rank's device.
  std::string device{};
  /// The most ranks that share one device.
  int ranks_per_device = 1;
  /// Whether each rank had a core to itself.
  bool pinned = false;
};

/// The measurement of one size. It is the same on all ranks.
struct Row {
  /// The longer of input and output.
  std::size_t bytes = 0;
  /// Elements per block.
  std::size_t count = 0;
  double time_us = 0;
  /// How many calls were timed.
  std::size_t calls = 0;
  /// Summed over the ranks, each giving its worst check.
  Faults faults{};
  std::string_view algorithm{};
  /// Null unless tuning chose the plan. It lives as long as the group.
  const ops::Recipe* tuned = nullptr;
};

/// In GB/s: the size over the time.
double algorithm_bandwidth(const Row& row);
/// In GB/s: scaled, as nccl-tests does, to what the busiest rank must move at the least. For a custom
/// collective, to the most that a rank of its plan sends.
double bus_bandwidth(const Row& row, const Conditions& conditions);
/// All faults, or nothing if none was found where the output could not be checked.
std::optional<std::size_t> wrong_count(const Row& row, const Conditions& conditions);

/// Each is one line of plain text.
std::string describe_workload(const Workload& workload);
/// "4 ranks as threads on cuda (NVIDIA H200)", and how they share it.
std::string describe_ranks(const Conditions& conditions);
/// How the times were taken, in one sentence.
std::string_view describe_method(Backend backend);
/// What went wrong in a row that has faults, in one line.
std::string describe_faults(const Row& row);

/// The conditions and the column titles, as lines that start with '#'.
std::string format_heading(const Conditions& conditions);
/// One line of the table.
std::string format_row(const Row& row, const Conditions& conditions);

}  // namespace peerloom::tune
