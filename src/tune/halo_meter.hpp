#pragma once

#include <cstddef>
#include <vector>

#include "ops/halo.hpp"
#include "tune/line_up.hpp"
#include "tune/pinning.hpp"
#include "tune/timing.hpp"

namespace peerloom::tune {

/// The measurement of one shape. It is the same on all ranks.
struct HaloRow {
  /// Of the longest face.
  std::size_t bytes = 0;
  /// What the busiest rank has in its halos.
  std::size_t halo_bytes = 0;
  double time_us = 0;
  std::size_t calls = 0;
  /// Elements, summed over the ranks.
  std::size_t wrong = 0;

  /// In GB/s: what a rank's halos hold, over the time.
  double bandwidth() const { return static_cast<double>(halo_bytes) / time_us / 1e3; }
};

/// Times and checks exchanges as `Meter` does collectives. All ranks make the same calls on it.
class HaloMeter {
 public:
  /// The grid's axes count from the first. Of `workload`, the type and the buffers count.
  HaloMeter(ops::Engine& engine, const Workload& workload, const std::vector<HaloAxis>& grid,
            const HaloOptions& options);

  Conditions conditions() const { return conditions_of(engine_, workload_, pinning_.all_pinned()); }
  /// Each rank has an interior of that shape.
  HaloRow measure(const Dimensions& interior, Layout layout);

 private:
  class Trial;

  ops::Engine& engine_;
  Workload workload_;
  bool corners_;
  Pinning pinning_;
  LineUp line_up_;
  ops::Halo halo_;
  std::uint64_t seed_ = 0;
};

}  // namespace peerloom::tune
