#include "execute/device/packet_order.hpp"

#include <algorithm>
#include <map>

namespace peerloom::execute {

plan::Plan with_packets_by_sender(const plan::Plan& plan) {
  std::map<plan::Chunk, int> numbers;
  int layers = 0;
  for (int sender = 0; sender < plan.ranks(); ++sender) {
    std::map<int, int> sent_to;
    for (const plan::Step& step : plan.steps[static_cast<std::size_t>(sender)]) {
      for (const plan::Chunk& chunk : step.destinations) {
        if (chunk.buffer != plan::Buffer::packets) continue;
        numbers[chunk] = sent_to[chunk.rank]++ * plan.ranks() + sender;
        layers = std::max(layers, sent_to[chunk.rank]);
      }
    }
  }
  plan::Plan result = plan;
  // Even unused packet chunks keep a plan to one round, which its proof may rest on.
  if (layers == 0 || layers * plan.ranks() > 2 * plan.packet_chunks) return result;

  result.packet_chunks = layers * plan.ranks();
  const auto renumber = [&](plan::Chunk& chunk) {
    if (chunk.buffer == plan::Buffer::packets) chunk.index = numbers.at(chunk);
  };
  for (auto& steps : result.steps) {
    for (plan::Step& step : steps) {
      std::ranges::for_each(step.sources, renumber);
      std::ranges::for_each(step.destinations, renumber);
    }
  }
  return result;
}

}  // namespace peerloom::execute
