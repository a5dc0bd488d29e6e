#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernel/bundle.hpp"
#include "peerloom/bundle.hpp"

namespace peerloom {

struct [[gnu::visibility("hidden")]] Bundle::State : kernel::Bundle {};

struct [[gnu::visibility("hidden")]] Kernel::State {
  std::string name;
  kernel::Bundle bundle;
  /// By the device's index.
  std::vector<kernel::Entry> entries;
};

/// The way between the public bundles and kernels and the library's own.
struct Bundles {
  static Bundle wrap(kernel::Bundle bundle);
  static const kernel::Bundle& unwrap(const Bundle& bundle) { return *bundle.state_; }
  static Kernel look_up(const kernel::Bundle& bundle, std::string_view name);
  /// Throws an `InvalidArgument` unless the kernel can be launched so.
  static const kernel::Entry& checked_entry(const Kernel& kernel, Backend backend, int device,
                                            const Grid& grid, std::span<const Argument> arguments);
};

}  // namespace peerloom
