#pragma once

#include "backend/device.hpp"

namespace peerloom::backend::sycl {

/// What the plug-in gives the library: the devices of one SYCL platform. All that links to DPC++ is behind
/// it.
class Platform : public Resource {
 public:
  /// Sub-devices are not counted.
  virtual int device_count() const = 0;
  /// Null if the index is neither a device's nor a sub-device's.
  virtual Device* find(int index) = 0;
};

/// The plug-in's one export. The two share C++ classes, so it throws `Unavailable` for any version but its
/// own.
using OpenPlatform = Platform*(const char* version);
inline constexpr const char* open_platform_symbol = "peerloom_open_sycl_platform";

/// Loads the plug-in on first use. Throws `Unavailable` with the reason.
Platform& platform();

}  // namespace peerloom::backend::sycl
