#pragma once

#include "group/member.hpp"
#include "peerloom/device/detail/layout.hpp"

namespace peerloom::execute {

/// Words a fault that only the device API reports.
group::Failure explain_kernel_fault(const group::Member& member, const detail::Fault& fault);

}  // namespace peerloom::execute
