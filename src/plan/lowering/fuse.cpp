#include "plan/lowering/fuse.hpp"

#include <algorithm>
#include <utility>

#include "plan/lowering/lists.hpp"

namespace peerloom::plan {
namespace {

class Fuser {
 public:
  Fuser(const Plan& shape, std::size_t operations) : flow_{shape}, uses_(shape.ranks()) {
    flow_.operations.reserve(operations);
  }

  void add(const Operation& operation) {
    const Step& step = operation.step;
    int index = step.kind == Step::Kind::copy && step.destinations.size() == 1 ? host_for(operation) : none;
    if (index == none) {
      index = append(operation);
    } else if (auto& destinations = flow_.operations[index].step.destinations;
               std::ranges::find(destinations, step.destinations.front()) == destinations.end()) {
      destinations.push_back(step.destinations.front());
    }
    for (const Chunk& to : step.destinations) {
      Uses& uses = uses_[to] = {.last = index};
      lists_.append(uses.carriers, index);
    }
  }

  Dataflow finish() { return std::move(flow_); }

 private:
  static constexpr int none = -1;

  struct Uses {
    /// The last operation that touches the chunk.
    int last = none;
    /// The operations that have its present value in hand: its writer, and the copies from it.
    Lists::List carriers{};
  };

  int append(const Operation& operation) {
    const int index = static_cast<int>(flow_.operations.size());
    flow_.operations.push_back(operation);
    for (const Chunk& source : operation.step.sources) uses_[source].last = index;
    if (operation.step.kind == Step::Kind::copy)
      lists_.append(uses_[operation.step.sources.front()].carriers, index);
    return index;
  }

  /// The operation that can take over `copy`.
  int host_for(const Operation& copy) {
    const Chunk to = copy.step.destinations.front();
    int earliest = uses_[to].last;
    if (const auto input = flow_.overwritten_input(copy.step, to)) {
      earliest = std::max(earliest, uses_[*input].last);
    }
    const auto can_host = [&](int index) {
      const auto& [rank, step, pin] = flow_.operations[index];
      if (rank != copy.rank || index < earliest || (copy.pin && copy.pin != pin)) return false;
      // Only a reduce may write its own source.
      return step.kind == Step::Kind::reduce || step.sources.front() != to;
    };
    return lists_.find_if(uses_[copy.step.sources.front()].carriers, can_host).value_or(none);
  }

  Dataflow flow_;
  Lists lists_;
  ChunkMap<Uses> uses_;
};

}  // namespace

Dataflow fuse(const Plan& shape, std::span<const Operation> operations) {
  Fuser fuser(shape, operations.size());
  for (const Operation& operation : operations) fuser.add(operation);
  return fuser.finish();
}

void drop_dead_writes(Dataflow& flow) {
  struct Liveness {
    bool read_later = false;
  };
  ChunkMap<Liveness> chunks(flow.ranks());
  for (std::size_t i = flow.operations.size(); i-- > 0;) {
    Step& step = flow.operations[i].step;
    std::erase_if(step.destinations, [&](const Chunk& chunk) {
      return chunk.buffer == Buffer::scratch && !std::exchange(chunks[chunk].read_later, false);
    });
    if (step.destinations.empty()) continue;
    for (const Chunk& source : step.sources) chunks[source].read_later = true;
  }
  std::erase_if(flow.operations,
                [](const Operation& operation) { return operation.step.destinations.empty(); });
}

}  // namespace peerloom::plan
