#pragma once

#include <cstdint>
#include <string>

#include "group/wait.hpp"

/// What each rank of a stuck group is doing.
namespace peerloom::group {

Stall stall_of(const Member& member, const Awaited& awaited);

/// What `rank` waits in, on its device or else on the host. Any thread may ask.
Stall current_stall(const Member& member, int rank);

/// Has the watches of this host's ranks go round. Returns the set of those that have not by `deadline`.
std::uint64_t rouse_watches(const Member& member, std::chrono::steady_clock::time_point deadline);

struct Survey {
  /// A line for each set of ranks that are doing the same, the likeliest causes first.
  std::string text;
  /// The set at which the chains of waits end, or that wait for each other.
  std::uint64_t culprits = 0;
};

/// `awaited` is the set that this rank has given up on, and `silent` the set that has not answered. The text
/// has as many lines as fit `room`.
Survey survey(const Member& member, std::uint64_t awaited, std::uint64_t silent, std::size_t room);

}  // namespace peerloom::group
