#include "plan/lowering/workers.hpp"

#include <optional>

namespace peerloom::plan {

void assign_workers(Dataflow& flow) {
  if (flow.workers == 1) return;
  // A built-in reduction combines the same chunk of all ranks, so to it those are one chunk of the message.
  const bool ranks_combine = !flow.shape.custom && reduces(flow.shape.collective);
  const int inputs = input_chunks(flow.shape);
  ChunkMap<std::optional<int>> dealt(flow.ranks());
  std::vector<int> next(flow.ranks());
  for (auto& [rank, step, pin] : flow.operations) {
    const int chunk = step.extent.index + (ranks_combine ? 0 : step.extent.rank * inputs);
    std::optional<int>& worker = dealt[{.rank = rank, .index = chunk}];
    if (!worker) worker = pin ? *pin : next[rank]++ % flow.workers;
    step.worker = pin.value_or(*worker);
  }
}

}  // namespace peerloom::plan
