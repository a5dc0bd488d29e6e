#include "tune/batch.hpp"

#include <algorithm>

#include "tune/timing.hpp"

namespace peerloom::tune {

Batch::Batch(backend::Device& device, Stream stream, std::function<void()> call, double call_us)
    : device_(device), stream_(stream), call_(std::move(call)) {
  backend::Accelerator* const accelerator = device.accelerator();
  if (accelerator == nullptr || !accelerator->has_graphs()) return;
  constexpr double replay_us = 20'000;
  calls_ = static_cast<int>(std::clamp(replay_us / call_us, 2.0, 200.0));
  graph_ = accelerator->capture(stream, [&] {
    for (int i = 0; i < calls_; ++i) call_();
  });
}

float Batch::microseconds() const {
  return microseconds_of([&] {
           graph_ ? graph_->launch(stream_) : call_();
           device_.synchronize(stream_);
         }) /
         static_cast<float>(calls_);
}

}  // namespace peerloom::tune
