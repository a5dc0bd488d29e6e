#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

/// Which of some contestants is fastest. Given the same samples, all ranks decide alike.
namespace peerloom::tune {

/// Times a contestant for about so many microseconds, and returns those of one call.
using Sampler = std::function<double(std::size_t contestant, double microseconds)>;

double median(std::vector<double> values);

/// Successive halving: each round drops the slower half, and times the rest for twice as long. Returns the
/// last `keep`, the fastest first.
std::vector<std::size_t> halve(std::vector<std::size_t> field, std::size_t keep, double slice_us,
                               const Sampler& sample);

struct Verdict {
  /// Each finalist's median, in the order given.
  std::vector<double> times_us{};
  /// The position of the fastest challenger, or 0 if there is none.
  std::size_t challenger = 0;
  /// By what share the incumbent takes longer than it, and the share that this must pass to be more than
  /// noise.
  double gain = 0;
  double margin = 0;

  bool replaces() const { return gain > margin; }
};

/// Times the finalists in turns, so that a change in the machine's speed falls on all. The first is the
/// incumbent. While a gain shows that noise may explain, it holds as many rounds again, up to five times, as
/// long as `has_time` says so.
Verdict decide(std::span<const std::size_t> finalists, int rounds, double slice_us, const Sampler& sample,
               const std::function<bool()>& has_time = {});

}  // namespace peerloom::tune
