#pragma once

#include "tune/gemm_meter.hpp"
#include "tune/line_up.hpp"
#include "tune/pinning.hpp"
#include "tune/timing.hpp"

namespace peerloom::tune {

/// The measurement of one shape. It is the same on all ranks.
struct FusedRow {
  double time_us = 0;
  /// The product or the norm by itself, the collective by itself on plain memory, and one after the other.
  double compute_us = 0;
  double collective_us = 0;
  double separate_us = 0;
  /// Among a sample of each rank's result.
  std::size_t wrong = 0;
};

/// Times and checks fused calls, beside their parts. All ranks make the same calls on it.
class FusedMeter {
 public:
  explicit FusedMeter(ops::Engine& engine)
      : engine_(engine), pinning_(engine), line_up_(engine, pinning_.all_pinned()) {}

  Conditions conditions(DataType type) const;
  /// `shape` is what each rank multiplies, so its M has the rows of all ranks.
  FusedRow measure_product(Collective collective, const GemmOptions& plan, const GemmShape& shape);
  FusedRow measure_norm(DataType type, std::int64_t rows, std::int64_t width);

 private:
  struct Ways {
    std::function<void()> fused;
    std::function<void()> compute;
    std::function<void()> collective;
    bool collective_first = false;
  };

  /// Runs a call that may have kernels to load, and returns how long a second one takes.
  double warm(const std::function<void()>& call);
  FusedRow time(const Ways& ways, std::size_t wrong);
  std::size_t count_wrong_sums(const GemmOperands& operands, const GemmOptions& plan, bool scattered);

  ops::Engine& engine_;
  Pinning pinning_;
  LineUp line_up_;
};

}  // namespace peerloom::tune
