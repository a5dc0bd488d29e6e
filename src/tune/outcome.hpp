#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ops/tuning/recipe.hpp"
#include "tune/report.hpp"

namespace peerloom::tune {

struct Timing {
  ops::Recipe recipe{};
  double time_us = 0;
};

/// Sizes from one to another, both included.
struct Sizes {
  std::size_t least = 0;
  std::size_t most = 0;
};

/// How the candidates compared at one size. It is the same on all ranks.
struct Contest {
  std::size_t bytes = 0;
  /// The sizes that this one stands for, and those of them at which the winner holds.
  Sizes cell{};
  Sizes won{};
  /// False also for symmetric buffers of a size that takes the plan of plain ones.
  bool symmetric = false;
  Timing incumbent{};
  /// The incumbent, unless it was `replaced`.
  Timing winner{};
  bool replaced = false;
  /// See `Verdict`.
  double margin = 0;
  /// Of all whose results were right.
  std::vector<Timing> timings{};
};

/// The contests of one workload, from the smallest size up.
struct Series {
  Conditions conditions{};
  std::vector<Contest> contests{};
};

enum class Ending : std::uint8_t { complete, stopped, out_of_time };

struct Outcome {
  std::vector<Series> series{};
  /// A line for each candidate that failed, with the reason.
  std::vector<std::string> dropped{};
  Ending ending = Ending::complete;
  double seconds = 0;
};

/// Each size stands for those that are nearer to it than to its neighbours, as a ratio.
Sizes cell_of(std::span<const std::size_t> sizes, std::size_t position);

/// Whether it took several times the winner's time at two sizes in a row, and more so at the second.
bool has_fallen_behind(const ops::Recipe& recipe, std::span<const Contest> earlier);

/// The table that `peerloom tune` prints. `done` is the share of the whole run.
std::string format_contest_heading(const Conditions& conditions);
std::string format_contest(const Contest& contest, double done);

}  // namespace peerloom::tune

template <>
struct peerloom::Names<peerloom::tune::Ending> {
  static constexpr auto all = std::to_array<std::string_view>({"complete", "stopped", "out_of_time"});
};
