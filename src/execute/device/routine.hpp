#pragma once

#include <memory>

#include "execute/device/station.hpp"
#include "execute/executor.hpp"

namespace peerloom::execute {

/// Collective. Generates, compiles and loads the plan's kernel. The station must outlive the routine.
std::unique_ptr<Routine> make_device_routine(Station& station, const plan::Plan& plan,
                                             const group::Call& call);
std::unique_ptr<Routine> make_device_routine(Station& station, const UnevenPlans& plans,
                                             const group::Call& call);

/// Throws an `InvalidArgument` if the station has no room for the plan's flags or chunks.
void check_fit(const Station& station, const plan::Plan& plan);

}  // namespace peerloom::execute
