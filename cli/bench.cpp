#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/internals.hpp"
#include "bench_json.hpp"
#include "bench_options.hpp"
#include "commands.hpp"
#include "ops/tuning/file.hpp"
#include "peerloom/group.hpp"
#include "plan/file/disk.hpp"
#include "ranks.hpp"
#include "tune/meter.hpp"
#include "tune/page.hpp"
#include "tune/survey.hpp"

namespace peerloom::cli {
namespace {

void print_now(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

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
    plan::write_file(*options.report,
                     tune::format_page({"peerloom bench", "As run", "Fastest"}, series, faults));
  return faults.empty() ? exit_success : exit_failure;
}

int run_bench(const BenchOptions& options) {
  // Finds once, before any rank starts, what each would.
  if (options.ranks) {
    if (options.report) check_writable(*options.report);
    if (const std::string file = resolve({.backend = options.backend}).tuning; !file.empty())
      ops::TuningFile::parse(ops::TuningFile::read(file), file);
  }
  return run_on_ranks(
      options, {.backend = options.backend}, [&](Group& group) { return run_rank(group, options); },
      [&] { return options.rank_arguments(); });
}

}  // namespace

void add_bench(CLI::App& app, int& exit_code) {
  CLI::App* bench =
      app.add_subcommand("bench", "Time a collective over a range of sizes, and check its results");
  const auto typed = std::make_shared<BenchArguments>();
  // Values stay text here, so that `interpret` can say of a bad one what would be right.
  const auto add = [&](const char* names, const char* kind, std::optional<std::string>& value,
                       const char* help) {
    CLI::Option* option = bench->add_option_function<std::string>(
        names, [&value](const std::string& text) { value = text; }, help);
    option->type_name(kind);
    if (option->nonpositional()) option->take_last();
  };
  add("COLLECTIVE", "NAME", typed->collective,
      "all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, reduce, gather or scatter");
  add("-n", "N", typed->ranks, "Start N ranks; without it, join the job of a launcher");
  add("--root", "RANK", typed->root, "Of a broadcast, reduce, gather or scatter [0]");
  add("--backend", "NAME", typed->backend, "cpu, cuda or sycl [PEERLOOM_BACKEND, or cpu]");
  add("--ranks", "KIND", typed->ranks_as, "processes or threads [threads on CUDA, otherwise processes]");
  add("-b,--min-bytes", "SIZE", typed->min_bytes, "The smallest size, such as 4096, 4k or 1.5M [16]");
  add("-e,--max-bytes", "SIZE", typed->max_bytes, "The largest size [16M]");
  add("-f,--factor", "N", typed->factor, "Each size is N times the one before [16]");
  add("-d,--type", "NAME", typed->type,
      "float64, float32, float16, bfloat16, e4m3, e5m2, [u]int8, [u]int32 or [u]int64 [float32]");
  add("-o,--op", "NAME", typed->op, "sum, product, min, max, average or premul_sum [sum]");
  add("--buffers", "KIND", typed->buffers, "plain or symmetric [plain]");
  bench->add_flag("--in-place", typed->in_place, "Input and output share their memory");
  bench->add_flag("--out-of-place", typed->out_of_place,
                  "They do not [unless a plan is only for calls in place]");
  add("--algorithm", "NAME", typed->algorithm, "One that 'peerloom info' lists [chosen by size and buffers]");
  add("--plan", "FILE", typed->plan,
      "A plan of Peerloom or of MSCCL++, which gives the collective, -n and --root");
  add("--report", "FILE", typed->report,
      "Time the other algorithms too, and write a page of HTML with all curves");
  bench->add_flag("--json", typed->json, "Print JSON instead of a table");
  bench->footer("Example: peerloom bench all_reduce -n 4 -b 1k -e 64M -f 4 -d bf16 --buffers symmetric");
  add_bench_halo(*bench, exit_code);
  add_bench_gemm(*bench, exit_code);
  bench->callback([bench, typed, &exit_code] {
    if (bench->get_subcommands().empty()) exit_code = run_bench(interpret(*typed));
  });
}

}  // namespace peerloom::cli
