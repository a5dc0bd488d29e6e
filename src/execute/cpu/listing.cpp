#include "execute/cpu/listing.hpp"

#include <algorithm>
#include <bitset>
#include <map>

#include "plan/origins.hpp"

namespace peerloom::execute::cpu {
namespace {

using plan::Buffer;
using plan::Chunk;
using plan::Step;
using Ranks = std::bitset<max_ranks>;

/// The peers whose input or output a step touches.
Ranks touched_by(const Step& step, int rank) {
  Ranks peers;
  for (const auto* chunks : {&step.sources, &step.destinations}) {
    for (const Chunk& chunk : *chunks) {
      if (plan::is_callers(chunk.buffer) && chunk.rank != rank) peers.set(index_of(chunk.rank));
    }
  }
  return peers;
}

/// Whether `receiver` waits for a signal or a packet of `sender`'s in every call.
bool hears_from(const plan::Plan& plan, int receiver, int sender) {
  const auto& received = plan.steps[index_of(receiver)];
  for (const Step& step : plan.steps[index_of(sender)]) {
    const auto reaches = [&](const plan::Flag& flag) { return flag.peer == receiver; };
    if (step.kind == Step::Kind::signal && step.distance == 0 && std::ranges::any_of(step.flags, reaches))
      return true;
    for (const Chunk& chunk : step.destinations) {
      if (chunk.buffer != Buffer::packets || chunk.rank != receiver) continue;
      const auto reads = [&](const Step& other) { return std::ranges::count(other.sources, chunk) != 0; };
      if (std::ranges::any_of(received, reads)) return true;
    }
  }
  return false;
}

bool touches(const plan::Plan& plan, int rank, int peer) {
  return std::ranges::any_of(plan.steps[index_of(rank)],
                             [&](const Step& step) { return touched_by(step, rank).test(index_of(peer)); });
}

Operand operand_of(const Chunk& chunk, int split) {
  const bool callers = plan::is_callers(chunk.buffer);
  return {.buffer = chunk.buffer,
          .rank = chunk.rank,
          .block = static_cast<std::uint32_t>(callers ? chunk.index / split : 0),
          .index = static_cast<std::uint32_t>(callers ? chunk.index % split : chunk.index)};
}

Instruction::Kind kind_of(Step::Kind kind) {
  switch (kind) {
    case Step::Kind::copy: return Instruction::Kind::copy;
    case Step::Kind::reduce: return Instruction::Kind::reduce;
    case Step::Kind::signal: return Instruction::Kind::signal;
    case Step::Kind::wait: break;
  }
  return Instruction::Kind::wait;
}

Instruction instruction_of(const Step& step, int split) {
  Instruction instruction{.kind = kind_of(step.kind),
                          .completes = step.completes,
                          .stage = static_cast<std::uint32_t>(step.stage),
                          .distance = static_cast<std::uint32_t>(step.distance),
                          .extent = operand_of(step.extent, split),
                          .flags = step.flags};
  for (const Chunk& chunk : step.sources) instruction.sources.push_back(operand_of(chunk, split));
  for (const Chunk& chunk : step.destinations) {
    (chunk.buffer == Buffer::packets ? instruction.packets : instruction.destinations)
        .push_back(operand_of(chunk, split));
  }
  return instruction;
}

void note_origins(std::vector<Instruction>& instructions, const plan::Plan& plan, int rank) {
  const auto origins = plan::origins(plan)[index_of(rank)];
  for (std::size_t at = 0; at < origins.size(); ++at) {
    for (std::size_t i = 0; i < origins[at].size(); ++i)
      instructions[at].sources[i].origin = origins[at][i] < 0 ? plan.ranks() : origins[at][i];
  }
}

}  // namespace

Listing::Listing(const plan::Plan& plan, int rank, group::Call::Kind kind) {
  const bool heard_all = kind == group::Call::Kind::scaled || kind == group::Call::Kind::uneven;
  // Per stage, since a later stage may come first in the list.
  std::map<int, Ranks> heard;
  for (const Step& step : plan.steps[index_of(rank)]) {
    Instruction instruction = instruction_of(step, plan.split);
    Ranks& known = heard[step.stage];
    const Ranks fresh = touched_by(step, rank) & ~known;
    known |= fresh;
    Instruction hear{.kind = Instruction::Kind::hear, .stage = instruction.stage};
    for (int peer = 0; peer < plan.ranks(); ++peer) {
      if (fresh[index_of(peer)]) hear.flags.push_back({.peer = peer});
    }
    if (fresh.any() && !heard_all) instructions.push_back(std::move(hear));
    last_stage = std::max(last_stage, instruction.stage);
    instructions.push_back(std::move(instruction));
  }
  if (kind == group::Call::Kind::scaled) note_origins(instructions, plan, rank);
  for (int step = 1; step < plan.ranks() && !heard_all; ++step) {
    const int peer = (rank + step) % plan.ranks();
    if (touches(plan, peer, rank) || !hears_from(plan, peer, rank)) greeted.push_back(peer);
    if (!touches(plan, rank, peer) && !hears_from(plan, rank, peer)) unheard.push_back(peer);
  }
}

}  // namespace peerloom::execute::cpu
