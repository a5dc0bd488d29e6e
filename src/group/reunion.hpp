#pragma once

#include <functional>
#include <span>

#include "group/invitation.hpp"

namespace peerloom::group {

/// Collective among the ranks of `parent` that live, have not closed it and are not `excluded`, whether or
/// not it has failed. Each gets an invitation to the group of those, for `join`. If one dies meanwhile, the
/// others start again, and get another.
void reunite(Member& parent, std::span<const int> excluded,
             const std::function<void(const Invitation&)>& join);

}  // namespace peerloom::group
