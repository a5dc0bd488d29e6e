#pragma once

#include <optional>
#include <string>

#include "group/hosts/address.hpp"

namespace peerloom::group {

/// What a launcher has told this process.
struct Launch {
  enum class Hosts { one, several, unknown };

  /// "peerloom run", "torchrun", "Open MPI", ...; empty if there is no launcher.
  std::string launcher;
  int rank = 0;
  int size = 1;
  std::optional<int> local_rank;
  /// The same on all ranks of the job, and different from that of any other job on this host.
  /// It may be secret.
  std::string job;
  Hosts hosts = Hosts::one;
  /// MASTER_ADDR and MASTER_PORT, from a launcher that sets them.
  std::optional<HostAndPort> master;
  /// Whether the launcher has a PMIx server.
  bool pmix = false;
};

/// Reads the variables of the innermost launcher. Throws an `InvalidArgument` that names a variable that is
/// missing or wrong.
Launch read_launch();

/// Nothing if no launcher has started this process, or its variables are wrong.
std::optional<int> launched_rank();

}  // namespace peerloom::group
