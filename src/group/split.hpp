#pragma once

#include <memory>
#include <optional>

#include "group/hosts/exchange.hpp"
#include "group/member.hpp"

namespace peerloom::group {

/// What a rank needs to join its subgroup.
struct Subgroup {
  Id id;
  Position position;
  /// For a subgroup that spans hosts. `position` points to it.
  std::unique_ptr<Exchange> exchange;
};

/// Collective. Nothing for a negative colour. The others must join their subgroups next.
std::optional<Subgroup> split(Member& parent, int color, int key);

}  // namespace peerloom::group
