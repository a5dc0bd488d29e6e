#pragma once

#include <functional>
#include <memory>

#include "backend/device.hpp"

namespace peerloom::tune {

/// Enough calls in a row to hide the cost of a launch: a graph where there are graphs, and otherwise one
/// call.
class Batch {
 public:
  /// `call` has been made once, and took about `call_us`. Ranks give the same figure.
  Batch(backend::Device& device, Stream stream, std::function<void()> call, double call_us);

  /// Runs it, waits for the stream, and returns a call's share of the time.
  float microseconds() const;

 private:
  backend::Device& device_;
  Stream stream_;
  std::function<void()> call_;
  int calls_ = 1;
  std::unique_ptr<backend::Graph> graph_;
};

}  // namespace peerloom::tune
