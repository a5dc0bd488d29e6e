#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

#include "ops/engine.hpp"
#include "tune/outcome.hpp"

namespace peerloom::tune {

/// Shares a run's time out among its sizes, by a clock that all ranks read alike.
class Pace {
 public:
  /// Thrown by `poll`, on all ranks at once.
  struct Halt {
    Ending ending;
    /// What `proceed` threw, if it did.
    group::Failure failure{};
  };

  /// Larger messages take longer to check and to time.
  static double weight_of(std::size_t bytes) { return 1 + static_cast<double>(bytes) / (2 << 20); }

  /// `proceed` is told the share that is done, and stops the run on all ranks by saying no on any.
  Pace(ops::Engine& engine, double limit_s, double total_weight, std::function<bool(double)> proceed);

  /// Collective. Reads the clock.
  void poll();
  /// Gives a size its share of the time that is left, and counts it as done from its `finish`.
  void start(std::size_t bytes);
  void finish(std::size_t bytes) { weight_done_ += weight_of(bytes); }
  /// Collective. Work that later sizes gain from too, such as compiling, is not charged to this one.
  void excuse(const std::function<void()>& work);

  bool share_is_spent() const { return now_s_ > share_ends_s_; }
  /// How long a first sample should take.
  double slice_us() const { return slice_us_; }
  double done() const { return weight_done_ / total_weight_; }
  double seconds() const { return now_s_; }

 private:
  ops::Engine& engine_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  double limit_s_;
  double total_weight_;
  std::function<bool(double)> proceed_;
  double weight_done_ = 0;
  double now_s_ = 0;
  double share_ends_s_ = 0;
  double slice_us_ = 0;
};

}  // namespace peerloom::tune
