#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <filesystem>

#include "api/internals.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "bench_json.hpp"
#include "bench_plan.hpp"
#include "commands.hpp"
#include "ops/tuning/file.hpp"
#include "ranks.hpp"
#include "tune/page.hpp"
#include "tune/tuner.hpp"

namespace peerloom::cli {
namespace {

/// As they were typed.
struct TuneArguments {
  /// Those that mean what they do for `bench`.
  BenchArguments shared;
  std::vector<std::string> collectives, types, plans;
  std::optional<std::string> output, seconds;
};

std::atomic<int> stop_signal = 0;
std::atomic<std::time_t> stop_time = 0;

/// One Ctrl-C may arrive twice, by way of a launcher. A later one is from a user who will not wait.
void note_stop(int signal) {
  if (stop_signal.exchange(signal) == 0) stop_time = std::time(nullptr);
  if (std::time(nullptr) - stop_time < 2) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void stop_on_signals() {
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, note_stop) == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
}

template <class T>
void add_once(std::vector<T>& values, T value) {
  if (std::ranges::count(values, value) == 0) values.push_back(value);
}

double parse_seconds(const std::string& typed) {
  const std::string_view text = trim(typed);
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error == std::errc() && end == text.data() + text.size() && seconds > 0) return seconds;
  throw InvalidArgument(fmt::format("--time-limit takes a positive number, not {}", quote(typed)));
}

bool same_file(const std::string& one, const std::string& other) {
  std::error_code ignored;
  const auto resolved = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  return !resolved(one).empty() && resolved(one) == resolved(other);
}

tune::Job interpret_job(const TuneArguments& typed, const BenchOptions& shared) {
  tune::Job job{
      .sizes = shared.sizes(), .in_place = typed.shared.in_place, .file = typed.output.value_or("")};
  for (const std::string& name : typed.collectives)
    add_once(job.collectives, parse<Collective>("the collective", name));
  if (!typed.types.empty()) job.types.clear();
  for (const std::string& name : typed.types) add_once(job.types, parse_type(name));
  if (typed.shared.buffers) job.buffers = {shared.workload.buffers};
  if (typed.seconds) job.seconds = parse_seconds(*typed.seconds);
  for (const std::string& file : typed.plans) {
    const plan::Plan& plan = job.plans.emplace_back(plan::load_plan(file)).plan;
    if (typed.collectives.empty() && !plan.custom) add_once(job.collectives, plan.collective);
  }
  return job;
}

std::string describe_ending(const tune::Outcome& outcome, const std::string& file) {
  std::size_t sizes = 0;
  std::ptrdiff_t replaced = 0;
  for (const tune::Series& series : outcome.series) {
    sizes += series.contests.size();
    replaced += std::ranges::count_if(series.contests, &tune::Contest::replaced);
  }
  const char* const how = outcome.ending == tune::Ending::complete  ? "finished in"
                          : outcome.ending == tune::Ending::stopped ? "interrupted after"
                                                                    : "out of time (see --time-limit) after";
  return fmt::format("{} {:.1f} s; {} of {} sizes beat the default; saved to {}", how, outcome.seconds,
                     replaced, sizes, file);
}

/// One rank's part in the run. Rank 0 prints and writes.
int run_rank(Group& group, const tune::Job& job, const BenchOptions& shared) {
  // The table is the progress, so with --json it still shows.
  std::FILE* const table = shared.json ? stderr : stdout;
  tune::Observer observer{.proceed = [](double) { return stop_signal == 0; }};
  if (group.rank() == 0) {
    observer.on_drop = [](const std::string& line) { print_now("peerloom: " + line + "\n", stderr); };
    observer.on_contest = [&](const tune::Series& series, double done) {
      if (series.contests.size() == 1) print_now(tune::format_contest_heading(series.conditions), table);
      print_now(tune::format_contest(series.contests.back(), done), table);
    };
  }
  Internals::engine(group).member().agree({.kind = group::Call::Kind::meet},
                                          group::attempt(group.rank(), [&] {
                                            if (group.rank() == 0 && shared.report)
                                              check_writable(*shared.report);
                                          }));
  const tune::Outcome outcome = tune::run(Internals::engine(group), job, observer);
  if (group.rank() == 0) {
    std::vector<std::string> notes = outcome.dropped;
    notes.insert(notes.begin(), describe_ending(outcome, job.file));
    if (shared.report)
      write_file(*shared.report,
                 tune::format_page({"peerloom tune", "Default", "Tuned"}, outcome.series, notes));
    print_now("# " + notes.front() + "\n", table);
    if (shared.json) print_now(format_json(outcome));
  }
  // A launcher may end all ranks once one has gone.
  Internals::engine(group).meet();
  return outcome.ending == tune::Ending::stopped ? exit_failure : exit_success;
}

int run_tune(const Command& command, TuneArguments typed) {
  typed.shared.collective = "all_reduce";
  if (!typed.shared.factor) typed.shared.factor = "4";
  const BenchOptions shared = interpret(typed.shared);
  const tune::Job job = interpret_job(typed, shared);
  if (shared.ranks || job.collectives.empty()) tune::check(job, shared.ranks.value_or(1));
  if (job.file.empty()) throw InvalidArgument("-o is missing; give the tuning file to write or add to");
  if (shared.report && same_file(*shared.report, job.file))
    throw InvalidArgument("-o and --report name the same file; give each its own");
  // Under a launcher, only rank 0's host need have these paths.
  if (shared.ranks) {
    if (shared.report) check_writable(*shared.report);
    ops::TuningFile::merge_into(job.file, {});
  }
  if (!shared.ranks || shared.threads) stop_on_signals();
  const int exit_code = run_on_ranks(command, shared, {.backend = shared.backend, .tuning = ""},
                                     [&](Group& group) { return run_rank(group, job, shared); });
  // A shell stops its script only if the command dies of the interrupt.
  if (stop_signal != 0) {
    std::signal(stop_signal, SIG_DFL);
    std::raise(stop_signal);
  }
  return exit_code;
}

}  // namespace

void add_tune(CLI::App& app, int& exit_code) {
  const Command command(app, "tune", "Find the fastest plan for each size, and write a tuning file");
  const auto typed = std::make_shared<TuneArguments>();
  BenchArguments& shared = typed->shared;
  command.add("COLLECTIVE", "NAME", typed->collectives,
              "Any of all_reduce, all_gather, reduce_scatter and all_to_all");
  add_rank_options(command, shared);
  command.add("-o,--output", "FILE", typed->output, "The tuning file to write, or to add to");
  command.add("-b,--min-bytes", "SIZE", shared.min_bytes, "The smallest size, such as 4096, 4k or 1.5M [16]");
  command.add("-e,--max-bytes", "SIZE", shared.max_bytes, "The largest size [16M]");
  command.add("-f,--factor", "N", shared.factor, "Each size is N times the one before [4]");
  command.add_repeated("-d,--type", "NAME", typed->types, "One type, or several with commas [float32]", ',');
  command.add("--buffers", "KIND", shared.buffers, "plain or symmetric [both]");
  command.add_flag("--in-place", shared.in_place, "Time calls in place");
  command.add_repeated("--plan", "FILE", typed->plans,
                       "A plan of Peerloom or of MSCCL++ to compete; may be repeated");
  command.add("--time-limit", "S", typed->seconds,
              "The time limit [for each type, 50 on the CPU, otherwise 160]");
  command.add("--report", "FILE", shared.report, "Write a page of HTML with every candidate's curve");
  command.add_flag("--json", shared.json, "Print JSON, and the table on standard error");
  add_tune_gemm(command.app());
  command.finish("peerloom tune all_reduce all_gather -n 4 -d bf16 -o tuning.json --report tuning.html",
                 [command, typed, &exit_code] { exit_code = run_tune(command, *typed); });
}

}  // namespace peerloom::cli
