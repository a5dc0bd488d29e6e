#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/code.hpp"
#include "kernel/device_set.hpp"
#include "peerloom/source.hpp"

namespace peerloom::kernel {

inline constexpr std::uint32_t most_targets = 64;

/// A source's binaries, and where they are loaded. It never changes once it is made.
struct Build {
  struct Placement {
    backend::Accelerator* device = nullptr;
    const Code* code = nullptr;
    std::span<const backend::Kernel> kernels;
  };

  Backend backend;
  std::string name;
  /// The Peerloom whose layout of memory its kernels rely on. Empty if they use none of its headers.
  std::string release;
  std::vector<std::shared_ptr<Code>> codes{};
  DeviceSet devices{};
  /// By the device's index.
  std::vector<Placement> placements{};
};

/// A kernel on one device.
struct Entry {
  backend::Accelerator* device = nullptr;
  backend::Kernel kernel;
  const backend::Signature* signature = nullptr;
};

/// A build as seen from some of its devices, so that what a bundle allows does not depend on what the cache
/// held.
struct Bundle {
  std::shared_ptr<const Build> build;
  /// Empty if it was built for targets, or read from a file.
  DeviceSet devices;
  Origin origin;

  /// Those that its devices run, or all if it has none.
  std::vector<std::shared_ptr<Code>> codes() const;
  /// The device must be one of the bundle's. Throws as `position_of`.
  Entry entry(std::string_view kernel, int device) const;
  /// Throws an `InvalidArgument` that lists the kernels there are.
  std::size_t position_of(std::string_view kernel, const Code& code) const;

  std::string to_bytes() const;
  /// Throws an `InvalidArgument` that says what is wrong with them.
  static Bundle from_bytes(std::string_view bytes);
};

}  // namespace peerloom::kernel
