#pragma once

#include <memory>

#include "execute/cpu/arena.hpp"
#include "execute/executor.hpp"

namespace peerloom::execute::cpu {

/// Runs the plan on the calling thread. The member and the arena must outlive it.
std::unique_ptr<Routine> make_routine(group::Member& member, const Arena& arena, const plan::Plan& plan,
                                      const group::Call& call);
std::unique_ptr<Routine> make_routine(group::Member& member, const Arena& arena, const UnevenPlans& plans,
                                      const group::Call& call);

}  // namespace peerloom::execute::cpu
