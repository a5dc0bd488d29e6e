#pragma once

#include <chrono>
#include <span>
#include <string_view>

#include "group/failure.hpp"
#include "group/wait.hpp"

namespace peerloom::group {

/// A subgroup's failure that starts so is its parent's, and has the parent's numbers.
inline constexpr std::string_view in_parent = "in the group that was being split, ";

/// Why a wait that has lasted this long will never end or is overdue. Empty if it may go on.
Failure diagnose(const Member& member, const Awaited& awaited, std::chrono::nanoseconds waited);

/// The wording that waits on the host and on a device share. `where` describes the call.
Failure timed_out(const Member& member, std::string_view where, std::span<const int> absent, int peer);
Failure left_early(const Member& member, std::string_view where, int peer);
/// In a call with a count per rank, the two ends of one block.
struct BlockEnd {
  int rank = 0;
  std::uint64_t bytes = 0;
};
Failure counts_disagree(const Call& call, BlockEnd sender, BlockEnd receiver);
Failure message_timed_out(const Member& member, const Call& message);
/// `sent` has the count and type that the peer of `receive` gave.
Failure messages_disagree(const Member& member, const Call& receive, Call sent);
Failure signal_timed_out(const Member& member, const Awaited& signal);
Failure signal_abandoned(const Member& member, const Awaited& signal);

}  // namespace peerloom::group
