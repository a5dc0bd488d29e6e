#pragma once

#include <string>

namespace peerloom::group {

/// What a launcher has told this process.
struct Launch {
  /// "peerloom run", "torchrun", "Open MPI", ...; empty if there is no launcher.
  std::string launcher;
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  /// The same on all ranks of the job, and different from that of any other job on this host.
  /// It may be secret.
  std::string job;
};

/// Reads the variables of the innermost launcher. Throws an `InvalidArgument` that names a variable that is
/// missing or wrong, or says that the job spans several hosts.
Launch read_launch();

}  // namespace peerloom::group
