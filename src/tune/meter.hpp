#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>

#include "ops/request.hpp"
#include "tune/arena.hpp"
#include "tune/line_up.hpp"
#include "tune/pinning.hpp"
#include "tune/probe.hpp"
#include "tune/report.hpp"
#include "tune/workload.hpp"

namespace peerloom::tune {

/// Makes the call that is measured, or enqueues it if the request has a stream.
using Perform = std::function<void(const ops::Request&)>;

/// Times and checks one workload at any size up to a limit. All ranks make the same calls on it.
class Meter {
 public:
  /// Takes all its memory now: on a GPU, allocating may wait for a peer's kernel that waits for this rank.
  /// It adds the workload's plan to the engine.
  Meter(ops::Engine& engine, const Workload& workload, std::size_t most_bytes);

  Conditions conditions() const;

  /// Measures the engine's own collective. The size is rounded down to whole elements per rank.
  Row measure(std::size_t bytes);
  Row measure(std::size_t bytes, const Perform& perform);

  /// The call that `measure` makes.
  ops::Request request(std::size_t bytes) const;
  /// The same call by another plan. It must not outlive the meter.
  std::unique_ptr<Probe> probe(std::size_t bytes, Numbered plan);

 private:
  void check_size(std::size_t bytes) const;

  ops::Engine& engine_;
  Workload workload_;
  std::size_t most_bytes_;
  // Pinned first, so that memory is touched first by the core that will use it.
  Pinning pinning_;
  LineUp line_up_;
  Arena arena_;
  /// Never used twice, so that what an earlier call left in a peer's scratch is never the right data.
  std::uint64_t seed_ = 0;
  /// By size. The graphs of all its probes have as many calls, so that a launch weighs the same in each.
  std::map<std::size_t, std::size_t> calls_in_probes_;

  class Trial;
};

}  // namespace peerloom::tune
