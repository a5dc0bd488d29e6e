#pragma once

#include <cstdint>
#include <string>

#include "group/wait.hpp"

/// What each rank of a stuck group is doing.
namespace peerloom::group {

Stall stall_of(const Member& member, const Awaited& awaited);

/// Has the watches of this host's ranks go round. Returns the set of those that have not by `deadline`.
std::uint64_t rouse_watches(const Member& member, std::chrono::steady_clock::time_point deadline);

/// A line for each set of ranks that are doing the same, as many as fit `room`. The smallest sets come first,
/// since the cause is likely to be among those. `silent` is the set that has not answered.
std::string survey(const Member& member, std::uint64_t silent, std::size_t room);

}  // namespace peerloom::group
