#pragma once

#include <optional>
#include <string_view>

#include "peerloom/group.hpp"

/// Not public: how the PyTorch adapter, which polls for its messages, takes part in the report of a stuck
/// job.
namespace peerloom::detail {

struct OwnWait {
  bool sends = false;
  ConstView data{};
  /// -1 for any rank.
  int peer = -1;
};

/// Shows peers what this rank waits for, until the next call.
PEERLOOM_API void show_wait(Group& group, const std::optional<OwnWait>& wait);

/// Fails the group with a `Timeout`, which adds to `message` what each rank is doing.
[[noreturn]] PEERLOOM_API void time_out(Group& group, const OwnWait& wait, std::string_view message);

}  // namespace peerloom::detail
