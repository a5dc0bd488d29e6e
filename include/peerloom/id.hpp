#pragma once

#include <array>
#include <cstddef>

#include "peerloom/export.hpp"

namespace peerloom {

/// 128 bytes that name a group to be. One rank makes it and hands it to the others by any means.
/// It holds the job's secret, so keep it out of logs and command lines.
struct PEERLOOM_API Id {
  std::array<std::byte, 128> bytes{};

  /// For a group on this host. Its ranks listen on no network address.
  static Id create();
  /// For a group that may span hosts. Call it on rank 0's host: the id holds that host's addresses, and a
  /// port on which rank 0 listens during start-up.
  static Id create_for_hosts();
};

}  // namespace peerloom
