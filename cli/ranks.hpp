#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench_options.hpp"
#include "peerloom/group.hpp"

namespace peerloom::cli {

/// Runs `body` as a rank of a launcher's job, or on threads; or starts processes that are given `arguments`.
/// `where` says which. Returns the exit code, which is a failure if any rank's is.
int run_on_ranks(const BenchOptions& where, const Options& options, const std::function<int(Group&)>& body,
                 const std::function<std::vector<std::string>()>& arguments);

/// Throws an `InvalidArgument` now, rather than after a long run, if the file is one that cannot be made.
void check_writable(const std::string& path);

}  // namespace peerloom::cli
