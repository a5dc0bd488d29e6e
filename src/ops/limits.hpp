#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/device.hpp"
#include "group/member.hpp"

namespace peerloom::ops {

/// What follows from where all the ranks of a group are. It is the same on each.
struct Limits {
  std::size_t staging_bytes = 0;
  int max_blocks = 1;
  int ranks_per_device = 1;
  bool crowded = false;
};

/// Tells machines apart. Containers on one machine are hosts of their own, but share its cores and devices.
std::uint64_t machine_token();

/// Collective. `crowded` says that this rank already knows the cores to be too few.
Limits agree_on_limits(group::Member& member, backend::Device& device, bool crowded);

}  // namespace peerloom::ops
