#pragma once

#include "group/hosts/address.hpp"
#include "launcher_sessions.hpp"

namespace peerloom::cli {

/// This host's part of a job.
struct Share {
  int first_rank = 0;
  int ranks = 1;
  /// What all its ranks are told alike.
  Variables variables;
};

Share job_on_this_host(int ranks);

/// Which of a job's hosts this is, and where host 0 awaits the others.
struct Hosts {
  int count = 1;
  int own = 0;
  group::HostAndPort master;
};

/// Meets the other hosts' launchers, to learn how many ranks each has. Throws `InvalidArgument` without
/// `PEERLOOM_SECRET`, and `Timeout` if some do not come.
Share job_across_hosts(int ranks, const Hosts& hosts);

}  // namespace peerloom::cli
