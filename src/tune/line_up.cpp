#include "tune/line_up.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <thread>

#include "peerloom/error.hpp"

namespace peerloom::tune {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic_ref<std::uint64_t> flag_at(std::byte* address) {
  return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(address));
}

}  // namespace

LineUp::LineUp(ops::Engine& engine, bool own_cores) : engine_(engine) {
  if (own_cores && !backend::is_gpu(engine.device()) && !engine.member().spans_hosts())
    flags_ = engine.allocate(group::line_pair);
}

void LineUp::wait() {
  if (flags_) {
    spin_on_flags();
  } else if (backend::is_gpu(engine_.device())) {
    spin_on_clock();
  } else {
    engine_.barrier();
  }
}

void LineUp::spin_on_flags() {
  // Pairs with the peers' acquires below, so that no store of the input is left to drain in the timed part.
  flag_at(flags_->local).store(++arrivals_, std::memory_order_release);
  std::optional<Clock::time_point> deadline;
  for (int peer = 0; peer < engine_.size(); ++peer) {
    const auto flag = flag_at(flags_->peers[static_cast<std::size_t>(peer)]);
    for (std::uint32_t spins = 1; flag.load(std::memory_order_acquire) < arrivals_; ++spins) {
      if (spins % (1U << 20) != 0) continue;
      engine_.member().check();
      if (!deadline) deadline = Clock::now() + engine_.member().timeout();
      if (Clock::now() > *deadline)
        throw Timeout(fmt::format("rank {} did not line up for a timed call", peer));
    }
  }
}

/// The host cannot spin on a GPU's memory, and ranks that slept in a meeting wake tens of microseconds
/// apart. So they agree on a moment just after it, on the clock that all processes of a host share.
void LineUp::spin_on_clock() {
  constexpr std::chrono::milliseconds margin(1);
  const Clock::time_point last_arrival = std::ranges::max(gather(engine_, Clock::now()));
  // A container may have a clock of its own, far ahead of this one.
  const Clock::time_point start = std::min(last_arrival, Clock::now()) + margin;
  while (Clock::now() < start) {
    if (engine_.crowded()) std::this_thread::yield();
  }
}

}  // namespace peerloom::tune
