#include "plan/import/graph.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/collective.hpp"

namespace peerloom::plan::mscclpp {

std::string Graph::name(int event) const {
  const Event& named = events[event];
  const Block& block = blocks[named.block];
  return fmt::format("rank {}, worker {}, op {} ({})", block.rank, block.worker, named.op,
                     named.origin["name"].string());
}

void Graph::report(Finding::Kind kind, std::string message, std::vector<int> involved) {
  constexpr std::size_t most_faults = 8;
  const auto same = [&](const Fault& fault) { return fault.kind == kind && fault.events == involved; };
  if (faults.size() == most_faults || std::ranges::any_of(faults, same)) return;
  faults.push_back({kind, std::move(message), std::move(involved)});
}

Chunk Graph::as_output(const Chunk& chunk) const {
  if (chunk.buffer != Buffer::input || !runs_in_place(plan)) return chunk;
  // The shorter buffer is one stretch of the longer, and it starts where the rank's slice does.
  const int inputs = plan::input_chunks(plan);
  const int outputs = plan::output_chunks(plan);
  for (const int shift : {0, chunk.rank * inputs, -chunk.rank * outputs}) {
    const Chunk output{chunk.rank, Buffer::output, chunk.index + shift};
    if (output.index >= 0 && output.index < outputs && storage_of(plan, output) == chunk) return output;
  }
  return chunk;
}

}  // namespace peerloom::plan::mscclpp
