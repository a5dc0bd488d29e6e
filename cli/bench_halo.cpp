#include <fmt/format.h>
#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <cstdio>

#include "api/internals.hpp"
#include "base/tensor.hpp"
#include "bench_halo_options.hpp"
#include "commands.hpp"
#include "ranks.hpp"
#include "tune/halo_meter.hpp"

namespace peerloom::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* columns = "{:>12} {:>10} {:>9} {:>7}  {}\n";

/// In GB/s: what a rank's halos hold, over the time.
double bandwidth_of(const tune::HaloRow& row) {
  return static_cast<double>(row.halo_bytes) / row.time_us / 1e3;
}

void print_heading(const HaloBench& bench, const tune::Conditions& conditions) {
  fmt::print("# halo, {}, {}, {} buffers: {}\n# {}\n# time: {}\n", name_of(conditions.workload.type),
             name_of(bench.layout), name_of(conditions.workload.buffers),
             plan::halo::describe(bench.grid, bench.options.corners), tune::describe_ranks(conditions),
             tune::describe_method(conditions.backend));
  fmt::print(columns, "#   face (B)", "time (us)", "GB/s", "wrong", "interior");
}

Json to_json(const HaloBench& bench, const tune::Conditions& conditions,
             const std::vector<tune::HaloRow>& rows) {
  Json report{{"version", PEERLOOM_VERSION},
              {"collective", "halo"},
              {"grid", plan::halo::describe(bench.grid, bench.options.corners)},
              {"type", name_of(conditions.workload.type)},
              {"layout", name_of(bench.layout)},
              {"buffers", name_of(conditions.workload.buffers)},
              {"ranks", conditions.ranks},
              {"ranks_as", conditions.threads ? "threads" : "processes"},
              {"backend", name_of(conditions.backend)},
              {"device", conditions.device},
              {"ranks_per_device", conditions.ranks_per_device},
              {"hosts", conditions.workload.hosts},
              {"pinned", conditions.pinned},
              {"method", tune::describe_method(conditions.backend)},
              {"rows", Json::array()}};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    report["rows"].push_back({{"bytes", rows[i].bytes},
                              {"halo_bytes", rows[i].halo_bytes},
                              {"shape", std::vector(bench.shapes[i].begin(), bench.shapes[i].end())},
                              {"time_us", rows[i].time_us},
                              {"algbw_gbs", bandwidth_of(rows[i])},
                              {"wrong", rows[i].wrong},
                              {"calls", rows[i].calls}});
  }
  return report;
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
    fmt::print(columns, row.bytes, fmt::format("{:.2f}", row.time_us),
               fmt::format("{:.2f}", bandwidth_of(row)), row.wrong, describe(shape));
    std::fflush(stdout);
  }
  if (group.rank() != 0) return exit_success;
  // A device's name comes from firmware, so it need not be UTF-8.
  if (bench.run.json)
    fmt::print("{}\n",
               to_json(bench, meter.conditions(), rows).dump(2, ' ', false, Json::error_handler_t::replace));
  if (wrong != 0) fmt::print(stderr, "peerloom: {} elements were wrong after an exchange\n", wrong);
  return wrong == 0 ? exit_success : exit_failure;
}

/// What was typed, less what starts the ranks.
std::vector<std::string> rank_arguments(const CLI::App& command) {
  std::vector<std::string> words{"bench", "halo"};
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() == 0 || option->get_name() == "-n" || option->get_name() == "--ranks") continue;
    words.push_back(option->get_name());
    if (option->get_expected_min() != 0) words.push_back(option->results().back());
  }
  return words;
}

}  // namespace

void add_bench_halo(CLI::App& bench, int& exit_code) {
  CLI::App* halo = bench.add_subcommand("halo", "Time a halo exchange, and check its results");
  const auto typed = std::make_shared<HaloArguments>();
  const auto add = [&](const char* names, const char* kind, std::optional<std::string>& value,
                       const char* help) {
    halo->add_option_function<std::string>(
            names, [&value](const std::string& text) { value = text; }, help)
        ->type_name(kind)
        ->take_last();
  };
  add("-n", "N", typed->run.ranks, "Start N ranks; without it, join the job of a launcher");
  add("--backend", "NAME", typed->run.backend, "cpu, cuda or sycl [PEERLOOM_BACKEND, or cpu]");
  add("--ranks", "KIND", typed->run.ranks_as, "processes or threads [threads on CUDA, otherwise processes]");
  add("-d,--type", "NAME", typed->run.type, "As for a collective [float32]");
  add("--buffers", "KIND", typed->run.buffers, "plain or symmetric [plain]");
  add("--width", "N", typed->width, "Of every halo [1]");
  add("--boundary", "KIND", typed->boundary, "zero, periodic, reflect, replicate or keep [periodic]");
  add("--max-blocks", "N", typed->max_blocks, "The most thread blocks of a rank");
  add("-b,--min-bytes", "SIZE", typed->run.min_bytes, "The smallest face [1k]");
  add("-e,--max-bytes", "SIZE", typed->run.max_bytes, "The largest face [4M]");
  add("-f,--factor", "N", typed->run.factor, "Each face is N times the one before [4]");
  add("--run", "SIZE", typed->run_bytes, "Faces are strided, in runs of this size [contiguous]");
  add("--shape", "AxB...", typed->shape, "Each rank's interior, in place of a range of faces");
  add("--layout", "NAME", typed->layout, "row_major or channels_last [row_major]");
  add("--grid", "AxB...", typed->grid, "The ranks along each split axis [all along one]");
  add("--axes", "A,B...", typed->axes, "The split axes [from 2 if there are four or more, otherwise from 0]");
  halo->add_flag("--faces-only", typed->faces_only, "Leave edges and corners out");
  halo->add_flag("--json", typed->run.json, "Print JSON instead of a table");
  halo->footer("Example: peerloom bench halo -n 4 -d fp16 --shape 1x64x336x200 --layout channels_last");
  halo->callback([&bench, halo, typed, &exit_code] {
    if (!bench.parse_order().empty()) throw InvalidArgument("'halo' comes first, and its options after it");
    const HaloBench options = interpret(*typed);
    exit_code = run_on_ranks(
        options.run, {.backend = options.run.backend}, [&](Group& group) { return run_rank(group, options); },
        [&] { return rank_arguments(*halo); });
  });
}

}  // namespace peerloom::cli
