#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/collective.hpp"
#include "ops/cost_model.hpp"
#include "peerloom/types.hpp"

namespace peerloom::ops {

/// Which built-in algorithm serves a call. It depends only on what all ranks agree on.
class Selection {
 public:
  /// Positions in `algorithms::catalog()`. For small messages the two are the same.
  struct Choice {
    std::uint16_t plain = 0;
    std::uint16_t symmetric = 0;
  };

  explicit Selection(const Setting& setting);

  Choice choose(Collective collective, std::size_t block_bytes) const {
    const Range* range = ranges_[static_cast<std::size_t>(collective)].data();
    while (block_bytes > range->up_to) ++range;
    return range->choice;
  }

 private:
  struct Range {
    std::size_t up_to;
    Choice choice;
  };

  /// By collective. The last range of each has no end.
  std::vector<std::vector<Range>> ranges_;
};

/// The position of an algorithm in the catalog. Throws `InvalidArgument` for an unknown name.
std::uint16_t algorithm_number(Collective collective, std::string_view name);

}  // namespace peerloom::ops
