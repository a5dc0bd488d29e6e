#pragma once

#include <memory>

#include "group/transport/landing.hpp"
#include "peerloom/device/detail/layout.hpp"

namespace peerloom::execute {

/// Reaches a GPU's memory through pinned staging, on a queue of its own. `transfer` is the one-sided calls'
/// kernel, which adds to words.
std::unique_ptr<group::Landing> make_device_landing(backend::Accelerator& gpu, backend::Kernel transfer,
                                                    const detail::Identity& self);

}  // namespace peerloom::execute
