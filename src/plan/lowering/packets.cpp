#include "plan/lowering/packets.hpp"

#include <algorithm>
#include <compare>

namespace peerloom::plan {

void push_packets(Dataflow& flow) {
  ChunkMap<int> writer_of(flow.ranks());
  std::vector<int> packets(flow.ranks());
  std::vector<int> scratch(flow.ranks());

  const auto chunk_at = [&](int reader, Operation& writer) {
    auto& destinations = writer.step.destinations;
    const auto known = std::ranges::find_if(
        destinations, [&](const Chunk& chunk) { return chunk.rank == reader && !is_callers(chunk.buffer); });
    if (known != destinations.end()) return *known;
    return destinations.emplace_back(reader == writer.rank
                                         ? Chunk{reader, Buffer::scratch, scratch[reader]++}
                                         : Chunk{reader, Buffer::packets, packets[reader]++});
  };

  for (int i = 0; i < std::ssize(flow.operations); ++i) {
    auto& [rank, step, pin] = flow.operations[i];
    for (Chunk& source : step.sources) {
      if (source.buffer == Buffer::scratch) source = chunk_at(rank, flow.operations[writer_of[source]]);
    }
    for (const Chunk& chunk : step.destinations) writer_of[chunk] = i;
    std::erase_if(step.destinations, [](const Chunk& chunk) { return chunk.buffer == Buffer::scratch; });
  }
}

void number_packets(Dataflow& flow, const Schedule& schedule) {
  struct Arrival {
    int level;
    int sender;
    int index;

    auto operator<=>(const Arrival&) const = default;
  };
  std::vector<std::vector<Arrival>> arrivals(flow.ranks());
  for (std::size_t i = 0; i < flow.operations.size(); ++i) {
    const auto& [rank, step, pin] = flow.operations[i];
    for (const Chunk& chunk : step.destinations) {
      if (chunk.buffer != Buffer::packets) continue;
      arrivals[chunk.rank].push_back(
          {schedule.places[i].level, position_after(chunk.rank, rank, flow.ranks()), chunk.index});
    }
  }

  ChunkMap<int> number_of(flow.ranks());
  for (int rank = 0; rank < flow.ranks(); ++rank) {
    std::ranges::sort(arrivals[rank]);
    int next = 0;
    for (const Arrival& arrival : arrivals[rank]) number_of[{rank, Buffer::packets, arrival.index}] = next++;
  }
  for (auto& [rank, step, pin] : flow.operations) {
    for (auto* chunks : {&step.sources, &step.destinations}) {
      for (Chunk& chunk : *chunks) {
        if (chunk.buffer == Buffer::packets) chunk.index = number_of[chunk];
      }
    }
  }
}

}  // namespace peerloom::plan
