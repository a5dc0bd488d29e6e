#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "peerloom/group.hpp"

namespace peerloom::adapter {

using Tensors = std::vector<at::Tensor>;

/// Where a job runs. On a device, PyTorch's current stream is `stream` meanwhile.
struct Context {
  Group& group;
  std::optional<Stream> stream;
};

/// One call of a process group, whose arguments have been checked.
struct Job {
  c10d::OpType type;
  /// For the profiler.
  const char* title;
  /// What its work gives as its result.
  Tensors outputs;
  /// The others that it uses.
  Tensors inputs;
  std::function<void(const Context&, const Job&)> body;

  /// Peers would pair a call that has failed here with this rank's next, so any exception aborts the group.
  void run(const Context& context) const;
};

}  // namespace peerloom::adapter
