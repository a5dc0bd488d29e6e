#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "group/member.hpp"
#include "kernel/bundle.hpp"

/// Loading kernels without a deadlock. The driver waits for running kernels and meanwhile blocks all
/// launches, so a load between one rank's launch and its peer's would stop both for good if they are threads.
/// It is therefore done at a moment when every lane of the process on the device is idle, and held so.
namespace peerloom::execute {

/// For a load that belongs to no group.
kernel::Gate gate_with_timeout(std::chrono::nanoseconds timeout);

/// Collective, as part of `call`. No rank returns before all have loaded their bundles, or all throw.
kernel::Bundle load_together(group::Member& member, const group::Call& call,
                             const std::function<kernel::Bundle(const kernel::Gate&)>& load);

/// The same for one of Peerloom's own kernels.
backend::Kernel load_together(group::Member& member, const group::Call& call, backend::Accelerator& device,
                              const std::string& source, const char* kernel_name);

}  // namespace peerloom::execute
