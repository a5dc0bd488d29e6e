#pragma once

#include <memory>

#include "execute/device/station.hpp"
#include "execute/executor.hpp"

namespace peerloom::execute {

/// Collective. Generates, compiles and loads the plan's kernel. The station must outlive the routine.
std::unique_ptr<Routine> make_device_routine(Station& station, const plan::Plan& plan,
                                             const group::Call& call);

}  // namespace peerloom::execute
