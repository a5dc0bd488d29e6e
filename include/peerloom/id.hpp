#pragma once

#include <array>
#include <cstddef>

#include "peerloom/export.hpp"

namespace peerloom {

/// 128 bytes that name a group to be. One rank makes it and hands it to the others by any means.
/// It holds the job's secret, so keep it out of logs and command lines.
struct PEERLOOM_API Id {
  std::array<std::byte, 128> bytes{};

  static Id create();
};

}  // namespace peerloom
