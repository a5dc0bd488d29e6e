#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "membership.hpp"

namespace peerloom::adapter {

/// Collective. The backend of one process group, for its CPU tensors and for those of one device.
c10::intrusive_ptr<c10d::Backend> make_backend(const Membership& membership);

}  // namespace peerloom::adapter
