#include <fmt/format.h>

#include <cstdio>

#include "api/internals.hpp"
#include "base/tensor.hpp"
#include "bench_halo_options.hpp"
#include "bench_json.hpp"
#include "ranks.hpp"
#include "tune/halo_meter.hpp"

namespace peerloom::cli {
namespace {

constexpr const char* columns = "{:>12} {:>10} {:>9} {:>7}  {}\n";

void print_heading(const HaloBench& bench, const tune::Conditions& conditions) {
  fmt::print("# halo, {}, {}, {} buffers: {}\n# {}\n# time: {}\n", name_of(conditions.workload.type),
             name_of(bench.layout), name_of(conditions.workload.buffers),
             plan::halo::describe(bench.grid, bench.options.corners), tune::describe_ranks(conditions),
             tune::describe_method(conditions.backend));
  fmt::print(columns, "#   face (B)", "time (us)", "GB/s", "wrong", "interior");
}

/// One rank's part in the run. Rank 0 prints, and its exit code speaks for all.
int run_rank(Group& group, const HaloBench& bench) {
  tune::HaloMeter meter(Internals::engine(group), bench.run.workload, bench.grid, bench.options);
  const bool prints_table = group.rank() == 0 && !bench.run.json;
  if (prints_table) print_heading(bench, meter.conditions());
  std::vector<tune::HaloRow> rows;
  std::size_t wrong = 0;
  for (const Dimensions& shape : bench.shapes) {
    const tune::HaloRow& row = rows.emplace_back(meter.measure(shape, bench.layout));
    wrong += row.wrong;
    if (!prints_table) continue;
    fmt::print(columns, row.bytes, fmt::format("{:.2f}", row.time_us), fmt::format("{:.2f}", row.bandwidth()),
               row.wrong, describe(shape));
    std::fflush(stdout);
  }
  if (group.rank() != 0) return exit_success;
  if (bench.run.json) print_now(format_json(bench, meter.conditions(), rows));
  if (wrong != 0) fmt::print(stderr, "peerloom: {} elements were wrong after an exchange\n", wrong);
  return wrong == 0 ? exit_success : exit_failure;
}

}  // namespace

void add_bench_halo(CLI::App& bench, int& exit_code) {
  const Command command(bench, "halo", "Time a halo exchange, and check its results");
  const auto typed = std::make_shared<HaloArguments>();
  add_rank_options(command, typed->run);
  command.add("-d,--type", "NAME", typed->run.type, "As for a collective [float32]");
  command.add("--buffers", "KIND", typed->run.buffers, "plain or symmetric [plain]");
  command.add("--width", "N", typed->width, "Of every halo [1]");
  command.add("--boundary", "KIND", typed->boundary, "zero, periodic, reflect, replicate or keep [periodic]");
  command.add("--max-blocks", "N", typed->max_blocks, "The most thread blocks of a rank");
  command.add("-b,--min-bytes", "SIZE", typed->run.min_bytes, "The smallest face [1k]");
  command.add("-e,--max-bytes", "SIZE", typed->run.max_bytes, "The largest face [4M]");
  command.add("-f,--factor", "N", typed->run.factor, "Each face is N times the one before [4]");
  command.add("--run", "SIZE", typed->run_bytes, "Faces are strided, in runs of this size [contiguous]");
  command.add("--shape", "AxB...", typed->shape, "Each rank's interior, in place of a range of faces");
  command.add("--layout", "NAME", typed->layout, "row_major or channels_last [row_major]");
  command.add("--grid", "AxB...", typed->grid, "The ranks along each split axis [all along one]");
  command.add("--axes", "A,B...", typed->axes,
              "The split axes [from 2 if there are four or more, otherwise from 0]");
  command.add_flag("--faces-only", typed->faces_only, "Leave edges and corners out");
  command.add_flag("--json", typed->run.json, "Print JSON instead of a table");
  command.finish("peerloom bench halo -n 4 -d fp16 --shape 1x64x336x200 --layout channels_last",
                 [command, typed, &exit_code] {
                   const HaloBench options = interpret(*typed);
                   exit_code = run_on_ranks(command, options.run, {.backend = options.run.backend},
                                            [&](Group& group) { return run_rank(group, options); });
                 });
}

}  // namespace peerloom::cli
