#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "execute/executor.hpp"
#include "ops/request.hpp"
#include "ops/selection.hpp"

namespace peerloom::ops {

/// Takes a call to its plan, and keeps the routines that calls have needed.
class Collectives {
 public:
  Collectives(group::Member& member, const group::SymmetricHeap& heap, execute::Executor& executor);

  void run(const Request& request);
  std::string_view algorithm_for(const Request& request) const;
  void barrier(std::optional<Stream> stream);

 private:
  class Turn;

  execute::Work resolve(const Request& request) const;
  std::unique_ptr<execute::Routine> prepare(const group::Call& call);

  group::Member& member_;
  const group::SymmetricHeap& heap_;
  execute::Executor& executor_;
  bool on_device_;
  Selection selection_;
  /// By algorithm, type and operation.
  std::vector<std::unique_ptr<execute::Routine>> routines_;
  std::unique_ptr<execute::Routine> barrier_;
  std::atomic<bool> busy_ = false;
};

}  // namespace peerloom::ops
