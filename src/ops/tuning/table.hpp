#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/selection.hpp"
#include "ops/tuning/file.hpp"
#include "ops/tuning/plans.hpp"

namespace peerloom::ops {

/// The entries of a tuning file that are for one group, in the form that a warm call looks up.
class TuningTable {
 public:
  TuningTable() = default;
  /// Collective. Throws an `InvalidArgument` that gives the place of an entry which cannot run.
  TuningTable(const TuningFile& file, const Hardware& hardware, const group::Member& member,
              const Selection& defaults, TunedPlans& plans);

  bool empty() const { return rows_.empty(); }
  /// How many entries were left out, wholly or in part, since they would change a result's bits.
  std::size_t reordering() const { return reordering_; }

  /// The tuned plan that takes the place of the call's default algorithm, or that algorithm. The table must
  /// not be empty.
  std::uint16_t find(const group::Call& call, bool symmetric, std::size_t block_bytes) const {
    const std::vector<Range>& row = rows_[row_of(call.collective, call.type, symmetric)];
    const auto range = std::ranges::lower_bound(row, block_bytes, {}, &Range::most);
    if (range == row.end() || range->least > block_bytes) return call.algorithm;
    return std::ranges::count(range->replaces, call.algorithm) != 0 ? range->tuned : call.algorithm;
  }

 private:
  struct Range {
    /// In bytes of one block.
    std::size_t least;
    std::size_t most;
    std::uint16_t tuned = 0;
    /// The defaults of these sizes for which it may stand. Defaults change between releases, so whether bits
    /// stay the same is decided here and not in the file.
    std::vector<std::uint16_t> replaces{};
  };

  static std::size_t row_of(Collective collective, DataType type, bool symmetric) {
    const std::size_t pair =
        static_cast<std::size_t>(collective) * Names<DataType>::all.size() + static_cast<std::size_t>(type);
    return 2 * pair + (symmetric ? 1 : 0);
  }

  void add(const TuningEntry& entry, const Recipe& recipe, const group::Member& member,
           const Selection& defaults, TunedPlans& plans);

  std::vector<std::vector<Range>> rows_;
  std::size_t reordering_ = 0;
};

}  // namespace peerloom::ops
