#include "plan/hosts.hpp"

#include <fmt/core.h>

#include "peerloom/error.hpp"
#include "plan/limits.hpp"

namespace peerloom::plan {

std::vector<int> fill_hosts(int ranks, int ranks_per_host) {
  if (ranks < 1 || ranks > limits::ranks) {
    throw InvalidArgument(fmt::format("ranks must be 1 to {}, not {}", limits::ranks, ranks));
  }
  if (ranks_per_host < 1) {
    throw InvalidArgument(fmt::format("ranks per host must be at least 1, not {}", ranks_per_host));
  }
  if (ranks_per_host >= ranks) return {};
  std::vector<int> hosts(ranks);
  for (int rank = 0; rank < ranks; ++rank) hosts[rank] = rank / ranks_per_host;
  return hosts;
}

}  // namespace peerloom::plan
