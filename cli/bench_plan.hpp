#pragma once

#include <string>

#include "bench_options.hpp"

namespace peerloom::cli {

/// Gives `workload` the plan in `file`, and from it the collective, the root and whatever `arguments` leave
/// open. Throws an `Error` with the findings of an unsound plan, and an `InvalidArgument` if the file cannot
/// be read or the arguments ask for what the plan cannot do.
void take_plan(const std::string& file, const BenchArguments& arguments, tune::Workload& workload);

}  // namespace peerloom::cli
