#pragma once

#include <cstdio>
#include <functional>
#include <string>

#include "bench_options.hpp"
#include "peerloom/group.hpp"

namespace peerloom::cli {

/// Runs `body` as a rank of a launcher's job, or on threads; or starts processes that are given the command.
/// `where` says which. Returns the exit code, which is a failure if any rank's is.
int run_on_ranks(const Command& command, const BenchOptions& where, const Options& options,
                 const std::function<int(Group&)>& body);

/// For what shows progress.
void print_now(const std::string& text, std::FILE* to = stdout);

}  // namespace peerloom::cli
