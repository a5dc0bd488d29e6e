#pragma once

#include <memory>

#include "backend/device.hpp"
#include "group/member.hpp"
#include "ops/tuning/file.hpp"

/// What the ranks of a group must see alike before any takes a tuned plan. Both are collective.
namespace peerloom::ops {

struct AgreedTuning {
  /// Rank 0's, or null if it names none.
  std::shared_ptr<const TuningFile> file{};
  ReductionOrder order = ReductionOrder::fixed;
};

/// If rank 0's file cannot be read or is damaged, all ranks throw an `InvalidArgument`.
AgreedTuning agree_on_tuning(group::Member& member);

Hardware agree_on_hardware(group::Member& member, backend::Device& device, int ranks_per_device);

}  // namespace peerloom::ops
