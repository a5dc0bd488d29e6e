#include <fmt/format.h>

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/internals.hpp"
#include "base/file.hpp"
#include "bench_json.hpp"
#include "bench_options.hpp"
#include "commands.hpp"
#include "ops/tuning/file.hpp"
#include "peerloom/group.hpp"
#include "ranks.hpp"
#include "tune/meter.hpp"
#include "tune/page.hpp"
#include "tune/survey.hpp"

namespace peerloom::cli {
namespace {

/// One rank's part in the run. Rank 0 prints, and its exit code speaks for all.
int run_rank(Group& group, const BenchOptions& options) {
  const std::vector<std::size_t> sizes = options.sizes();
  tune::Meter meter(Internals::engine(group), options.workload, sizes.back());
  const tune::Conditions conditions = meter.conditions();
  const bool prints_table = group.rank() == 0 && !options.json;
  if (prints_table) print_now(tune::format_heading(conditions));
  std::vector<tune::Row> rows;
  for (const std::size_t bytes : sizes) {
    rows.push_back(meter.measure(bytes));
    if (prints_table) print_now(tune::format_row(rows.back(), conditions));
  }
  if (group.rank() == 0 && options.json) print_now(format_json(conditions, rows));
  std::vector<std::string> faults;
  for (const tune::Row& row : rows) {
    if (row.faults.total() != 0) faults.push_back(tune::describe_faults(row));
  }
  std::vector<tune::Series> series;
  if (options.report) series.push_back(tune::survey(meter, rows, faults));
  if (group.rank() != 0) return exit_success;
  for (const std::string& fault : faults) fmt::print(stderr, "peerloom: {}\n", fault);
  if (options.report)
    write_file(*options.report, tune::format_page({"peerloom bench", "As run", "Fastest"}, series, faults));
  return faults.empty() ? exit_success : exit_failure;
}

int run_bench(const Command& command, const BenchOptions& options) {
  // Finds once, before any rank starts, what each would.
  if (options.ranks) {
    if (options.report) check_writable(*options.report);
    ops::TuningFile::open(resolve({.backend = options.backend}).tuning);
  }
  return run_on_ranks(command, options, {.backend = options.backend},
                      [&](Group& group) { return run_rank(group, options); });
}

}  // namespace

void add_bench(CLI::App& app, int& exit_code) {
  const Command command(app, "bench", "Time a collective over a range of sizes, and check its results");
  const auto typed = std::make_shared<BenchArguments>();
  command.add("COLLECTIVE", "NAME", typed->collective,
              "all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, reduce, gather or scatter");
  add_rank_options(command, *typed);
  command.add("--root", "RANK", typed->root, "Of a broadcast, reduce, gather or scatter [0]");
  command.add("-b,--min-bytes", "SIZE", typed->min_bytes, "The smallest size, such as 4096, 4k or 1.5M [16]");
  command.add("-e,--max-bytes", "SIZE", typed->max_bytes, "The largest size [16M]");
  command.add("-f,--factor", "N", typed->factor, "Each size is N times the one before [16]");
  command.add("-d,--type", "NAME", typed->type,
              "float64, float32, float16, bfloat16, float8_e4m3, float8_e5m2, [u]int8, [u]int32 or [u]int64 "
              "[float32]");
  command.add("-o,--op", "NAME", typed->op, "sum, product, min, max, average or premul_sum [sum]");
  command.add("--buffers", "KIND", typed->buffers, "plain or symmetric [plain]");
  command.add_flag("--in-place", typed->in_place, "Input and output share their memory");
  command.add_flag("--out-of-place", typed->out_of_place,
                   "They do not [unless a plan is only for calls in place]");
  command.add("--algorithm", "NAME", typed->algorithm,
              "One that 'peerloom info' lists [chosen by size and buffers]");
  command.add("--plan", "FILE", typed->plan,
              "A plan of Peerloom or of MSCCL++, which gives the collective, -n and --root");
  command.add("--report", "FILE", typed->report,
              "Time the other algorithms too, and write a page of HTML with all curves");
  command.add_flag("--json", typed->json, "Print JSON instead of a table");
  add_bench_halo(command.app(), exit_code);
  add_bench_gemm(command.app(), exit_code);
  add_bench_fused(command.app(), exit_code);
  command.finish("peerloom bench all_reduce -n 4 -b 1k -e 64M -f 4 -d bf16 --buffers symmetric",
                 [command, typed, &exit_code] { exit_code = run_bench(command, interpret(*typed)); });
}

}  // namespace peerloom::cli
