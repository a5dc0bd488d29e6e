#include "execute/cpu/listing.hpp"

#include <algorithm>
#include <bitset>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "backend/cpu/stream.hpp"
#include "execute/crossings.hpp"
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

/// By rank, the ranks that it knows to be in the call when it has run one round. A flag or a packet carries
/// the call's tag, so it vouches for its sender and for all that the sender had heard from.
std::vector<Ranks> heard_by_each(const plan::Plan& plan) {
  std::vector<Ranks> heard(plan.steps.size());
  std::vector<std::vector<const Step*>> todo(plan.steps.size());
  for (std::size_t rank = 0; rank < todo.size(); ++rank) {
    heard[rank].set(rank);
    for (const Step& step : plan.steps[rank]) {
      if (step.distance == 0) todo[rank].push_back(&step);
    }
    std::ranges::stable_sort(todo[rank], {}, &Step::stage);
    std::ranges::reverse(todo[rank]);
  }
  // A flag is entered as a chunk of the scratch.
  std::map<Chunk, Ranks> sent;
  const auto take = [&](int rank, const Step& step) {
    Ranks& known = heard[index_of(rank)];
    std::vector<Chunk> awaited;
    std::ranges::copy_if(step.sources, std::back_inserter(awaited),
                         [](const Chunk& chunk) { return chunk.buffer == Buffer::packets; });
    for (const plan::Flag& flag : step.flags) {
      if (step.kind == Step::Kind::wait) awaited.push_back({rank, Buffer::scratch, flag.index});
      if (step.kind == Step::Kind::signal) sent[{flag.peer, Buffer::scratch, flag.index}] = known;
    }
    if (!std::ranges::all_of(awaited, [&](const Chunk& chunk) { return sent.contains(chunk); })) return false;
    for (const Chunk& chunk : awaited) known |= sent[chunk];
    for (const Chunk& chunk : step.destinations) {
      if (chunk.buffer == Buffer::packets) sent[chunk] = known;
    }
    return true;
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (int rank = 0; rank < plan.ranks(); ++rank) {
      auto& steps = todo[index_of(rank)];
      for (; !steps.empty() && take(rank, *steps.back()); steps.pop_back()) moved = true;
    }
  }
  return heard;
}

bool touches(const plan::Plan& plan, int rank, int peer) {
  return std::ranges::any_of(plan.steps[index_of(rank)],
                             [&](const Step& step) { return touched_by(step, rank).test(index_of(peer)); });
}

std::set<Chunk> outputs_read(const plan::Plan& plan) {
  std::set<Chunk> read;
  for (const std::vector<Step>& steps : plan.steps) {
    for (const Step& step : steps) {
      std::ranges::copy_if(step.sources, std::inserter(read, read.end()),
                           [](const Chunk& chunk) { return chunk.buffer == Buffer::output; });
    }
  }
  return read;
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

Instruction instruction_of(const Step& step, int split, const std::set<Chunk>& read) {
  Instruction instruction{.kind = kind_of(step.kind),
                          .completes = step.completes,
                          .stage = static_cast<std::uint32_t>(step.stage),
                          .distance = static_cast<std::uint32_t>(step.distance),
                          .extent = operand_of(step.extent, split),
                          .flags = step.flags};
  for (const Chunk& chunk : step.sources) instruction.sources.push_back(operand_of(chunk, split));
  const bool few =
      std::max(step.sources.size(), step.destinations.size()) <= backend::cpu::most_streamed_operands;
  for (const Chunk& chunk : step.destinations) {
    if (few && chunk.buffer == Buffer::output && !read.contains(chunk))
      instruction.final_outputs |= std::uint64_t{1} << instruction.destinations.size();
    (chunk.buffer == Buffer::packets ? instruction.packets : instruction.destinations)
        .push_back(operand_of(chunk, split));
  }
  return instruction;
}

/// Returns the instructions that stand for one step.
std::vector<Instruction> with_crossing(Instruction instruction, const Crossing& crossing) {
  if (crossing.kind == Crossing::Kind::none) return {instruction};
  Instruction far = instruction;
  far.kind = crossing.kind == Crossing::Kind::put   ? Instruction::Kind::put
             : crossing.kind == Crossing::Kind::get ? Instruction::Kind::get
                                                    : Instruction::Kind::far_signal;
  far.confirmed = crossing.confirmed;
  far.flags = crossing.far_flags;
  far.distance = static_cast<std::uint32_t>(crossing.distance);
  if (crossing.near_flags.empty()) return {far};
  instruction.flags = crossing.near_flags;
  return {instruction, far};
}

}  // namespace

Listing::Listing(const plan::Plan& plan, int rank, group::Call::Kind kind) {
  const bool scaled = kind == group::Call::Kind::scaled;
  const bool heard_all = scaled || kind == group::Call::Kind::uneven;
  const std::vector<Step>& steps = plan.steps[index_of(rank)];
  const auto origins =
      scaled ? plan::origins(plan)[index_of(rank)] : std::vector<std::vector<int>>(steps.size());
  const std::vector<Crossing> crossings = crossings_of(plan, rank);
  const std::set<Chunk> read = outputs_read(plan);
  // Per stage, since a later stage may come first in the list.
  std::map<int, Ranks> greeted_by;
  for (std::size_t at = 0; at < steps.size(); ++at) {
    Instruction instruction = instruction_of(steps[at], plan.split, read);
    for (std::size_t i = 0; i < origins[at].size(); ++i)
      instruction.sources[i].origin = origins[at][i] < 0 ? plan.ranks() : origins[at][i];
    Ranks& known = greeted_by[steps[at].stage];
    const Ranks fresh = touched_by(steps[at], rank) & ~known;
    known |= fresh;
    Instruction hear{.kind = Instruction::Kind::hear, .stage = instruction.stage};
    for (int peer = 0; peer < plan.ranks(); ++peer) {
      if (fresh[index_of(peer)]) hear.flags.push_back({.peer = peer});
    }
    if (fresh.any() && !heard_all) instructions.push_back(std::move(hear));
    last_stage = std::max(last_stage, instruction.stage);
    std::ranges::move(with_crossing(std::move(instruction), crossings[at]), std::back_inserter(instructions));
  }
  if (heard_all) return;
  const std::vector<Ranks> heard = heard_by_each(plan);
  for (int step = 1; step < plan.ranks(); ++step) {
    const int peer = (rank + step) % plan.ranks();
    if (touches(plan, peer, rank) || !heard[index_of(peer)][index_of(rank)]) greeted.push_back(peer);
    if (!touches(plan, rank, peer) && !heard[index_of(rank)][index_of(peer)]) unheard.push_back(peer);
  }
}

}  // namespace peerloom::execute::cpu
