#include "tune/pace.hpp"

#include <algorithm>

#include "tune/line_up.hpp"

namespace peerloom::tune {

Pace::Pace(ops::Engine& engine, double limit_s, double total_weight, std::function<bool(double)> proceed)
    : engine_(engine), limit_s_(limit_s), total_weight_(total_weight), proceed_(std::move(proceed)) {}

void Pace::poll() {
  struct Reading {
    double seconds = 0;
    bool stop = false;
    group::Failure failure{};
  };
  Reading mine{std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count()};
  mine.failure = group::attempt(engine_.rank(), [&] { mine.stop = proceed_ && !proceed_(done()); });
  const std::vector<Reading> all = gather(engine_, mine);
  for (const Reading& reading : all) {
    if (reading.failure) throw Halt{Ending::stopped, reading.failure};
    now_s_ = std::max(now_s_, reading.seconds);
  }
  if (std::ranges::any_of(all, &Reading::stop)) throw Halt{Ending::stopped};
  if (now_s_ > limit_s_) throw Halt{Ending::out_of_time};
}

void Pace::start(std::size_t bytes) {
  // A size's final comes after its share, and runs even if there is none.
  constexpr double for_searching = 0.6;
  constexpr double slices_in_a_share = 150;
  poll();
  const double share_s =
      std::max(for_searching * limit_s_ - now_s_, 0.0) * weight_of(bytes) / (total_weight_ - weight_done_);
  share_ends_s_ = now_s_ + share_s;
  slice_us_ = std::clamp(share_s * 1e6 / slices_in_a_share, 300.0, 8'000.0);
}

void Pace::excuse(const std::function<void()>& work) {
  poll();
  const double before = now_s_;
  work();
  poll();
  share_ends_s_ += now_s_ - before;
}

}  // namespace peerloom::tune
