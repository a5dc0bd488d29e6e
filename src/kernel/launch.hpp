#pragma once

#include <span>

#include "kernel/bundle.hpp"
#include "peerloom/argument.hpp"

namespace peerloom::kernel {

/// Throws an `InvalidArgument` that names the kernel unless a launch could have this grid and these
/// arguments.
void check_launch(const backend::Signature& kernel, const Grid& grid, std::span<const Argument> arguments);

/// For a launch that has been checked. With no block it does nothing.
void launch(const Entry& entry, const Grid& grid, std::span<const Argument> arguments, Stream stream);

}  // namespace peerloom::kernel
