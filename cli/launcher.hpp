#pragma once

#include <string>
#include <vector>

namespace peerloom::cli {

struct Share;

inline constexpr int max_launched_ranks = 64;

/// Runs `command` as `ranks` processes on this host, and returns once all have ended: 0 if all succeeded, and
/// otherwise 1, after saying on stderr which rank failed first and how. If a signal to this process ended
/// them, this process ends by that signal too.
///
/// Throws `InvalidArgument` if `ranks` is not from 1 to 64, or if the command cannot be run.
/// It forks, so call it before starting any thread.
int launch(int ranks, const std::vector<std::string>& command);

/// The same for this host's share of a job that may span others.
int launch(const Share& share, const std::vector<std::string>& command);

}  // namespace peerloom::cli
