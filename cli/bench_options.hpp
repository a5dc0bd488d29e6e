#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "command.hpp"
#include "tune/workload.hpp"
#include "values.hpp"

namespace peerloom::cli {

/// The arguments of `peerloom bench`, as they were typed.
struct BenchArguments {
  std::optional<std::string> collective, ranks, ranks_as, backend, min_bytes, max_bytes, factor, type, op,
      buffers, algorithm, root, plan, report;
  bool in_place = false;
  bool out_of_place = false;
  bool json = false;
};

/// What they mean.
struct BenchOptions {
  tune::Workload workload{};
  Backend backend = Backend::cpu;
  /// How many ranks to start, or nothing to join a launcher's job.
  std::optional<int> ranks{};
  bool threads = false;
  std::size_t min_bytes = 16;
  std::size_t max_bytes = std::size_t{16} << 20;
  std::size_t factor = 16;
  bool json = false;
  std::optional<std::string> report{};

  /// The sizes to measure, from the smallest up. There is at least one.
  std::vector<std::size_t> sizes() const;
};

/// Those that say where the ranks run.
void add_rank_options(const Command& command, BenchArguments& typed);
/// Takes only what says where the ranks run, and the sizes.
void interpret_run(const BenchArguments& arguments, BenchOptions& options);

/// Throws an `InvalidArgument` that says what would be right, or an `Error` with the findings of an unsound
/// plan.
BenchOptions interpret(const BenchArguments& arguments);

}  // namespace peerloom::cli
