#pragma once

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's, declared here as its header is slow to
                 // compile
class App;
}  // namespace CLI

namespace peerloom::cli {

/// The exit codes of every command.
inline constexpr int exit_success = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_bad_call = 2;

// Each adds a subcommand, whose callback does the work and sets `exit_code`. It may throw instead: `main`
// prints the message as one line, and exits with 2 for an `InvalidArgument` and with 1 for anything else.

void add_run(CLI::App& app, int& exit_code);
void add_bench(CLI::App& app, int& exit_code);
void add_tune(CLI::App& app, int& exit_code);
void add_bench_halo(CLI::App& bench, int& exit_code);
void add_bench_gemm(CLI::App& parent, int& exit_code);
void add_bench_fused(CLI::App& bench, int& exit_code);
void add_tune_gemm(CLI::App& parent);
void add_info(CLI::App& app, int& exit_code);
void add_plan(CLI::App& app, int& exit_code);
void add_verify(CLI::App& app, int& exit_code);
void add_show(CLI::App& app, int& exit_code);
void add_cache(CLI::App& app, int& exit_code);

}  // namespace peerloom::cli
