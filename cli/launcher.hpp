#pragma once

#include <string>
#include <vector>

namespace peerloom::cli {

struct Share;

/// Runs `command` as the processes of this host's share of a job, and returns once all have ended: 0 if all
/// succeeded, and otherwise 1, after saying on stderr which rank failed first and how. If a signal to this
/// process ended them, this process ends by that signal too.
///
/// A failed rank ends the others, unless they are to `keep_going`.
/// Throws `InvalidArgument` if the command cannot be run.
/// It forks, so call it before starting any thread.
int launch(const Share& share, const std::vector<std::string>& command, bool keep_going = false);

}  // namespace peerloom::cli
