#include "plan/collective.hpp"

#include <algorithm>
#include <numeric>

#include "base/names.hpp"
#include "plan/chunks.hpp"

namespace peerloom::plan {

std::string_view collective_name(const Plan& plan) {
  return plan.custom ? std::string_view(plan.custom->name) : name_of(plan.collective);
}

int input_blocks(const Plan& plan) {
  return plan.custom ? plan.custom->input_blocks : input_blocks(plan.collective, plan.ranks());
}

int output_blocks(const Plan& plan) {
  return plan.custom ? plan.custom->output_blocks : output_blocks(plan.collective, plan.ranks());
}

int chunks_in(const Plan& plan, Buffer buffer) {
  switch (buffer) {
    case Buffer::input: return input_chunks(plan);
    case Buffer::output: return output_chunks(plan);
    case Buffer::scratch: return plan.scratch_chunks;
    case Buffer::packets: return plan.packet_chunks;
  }
  return 0;
}

bool has_buffer(const Plan& plan, int rank, Buffer buffer) {
  if (plan.custom || !is_callers(buffer)) return true;
  return buffer == Buffer::input ? has_input(plan.collective, rank, plan.root)
                                 : has_output(plan.collective, rank, plan.root);
}

bool may_reduce(const Plan& plan) { return plan.custom || reduces(plan.collective); }

bool runs_in_place(const Plan& plan) {
  return plan.modes != Modes::out_of_place && !(plan.custom && plan.custom->in_place.empty());
}

std::optional<Chunk> input_under(const Plan& plan, const Chunk& chunk) {
  if (chunk.buffer != Buffer::output || !runs_in_place(plan)) return std::nullopt;
  if (has_root(plan) && chunk.rank != plan.root) return std::nullopt;
  if (!plan.custom) return input_under(chunk, plan.collective, plan.split);
  const std::optional<int> index = plan.custom->in_place[chunk.rank][chunk.index];
  return index ? std::optional(Chunk{chunk.rank, Buffer::input, *index}) : std::nullopt;
}

void overlay_from_start(Plan& plan) {
  if (!plan.custom) return;
  std::vector<std::optional<int>> under(output_chunks(plan));
  std::iota(under.begin(), under.begin() + std::min(input_chunks(plan), output_chunks(plan)), 0);
  plan.custom->in_place.assign(plan.ranks(), under);
}

Exposure exposure(const Plan& plan, int rank) {
  Exposure exposed;
  const auto note = [&](const Chunk& chunk) {
    exposed.input |= chunk.rank == rank && chunk.buffer == Buffer::input;
    exposed.output |= chunk.rank == rank && chunk.buffer == Buffer::output;
  };
  for (int peer = 0; peer < plan.ranks(); ++peer) {
    if (peer == rank) continue;
    for (const Step& step : plan.steps[peer]) {
      std::ranges::for_each(step.sources, note);
      std::ranges::for_each(step.destinations, note);
    }
  }
  return exposed;
}

bool is_direct(const Plan& plan) {
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    const auto is_peers = [&](const Chunk& chunk) { return chunk.rank != rank && is_callers(chunk.buffer); };
    for (const Step& step : plan.steps[rank]) {
      if (std::ranges::any_of(step.sources, is_peers) || std::ranges::any_of(step.destinations, is_peers))
        return true;
    }
  }
  return false;
}

int reduced_index(const Plan& plan, const Chunk& output) {
  return output.index + (plan.collective == Collective::reduce_scatter ? output.rank * plan.split : 0);
}

std::vector<Chunk> required_in(const Plan& plan, const Chunk& output) {
  if (!states_result(plan) || !has_buffer(plan, output.rank, Buffer::output)) return {};
  if (plan.custom) {
    std::vector<Chunk> stated = plan.custom->result[output.rank][output.index];
    std::ranges::sort(stated);
    return stated;
  }
  if (reduces(plan.collective)) {
    std::vector<Chunk> inputs(plan.ranks(), {.index = reduced_index(plan, output)});
    for (int rank = 0; rank < plan.ranks(); ++rank) inputs[rank].rank = rank;
    return inputs;
  }
  // An output has a block for each sender, and an input one for each receiver, unless it has just one.
  const int sender = only_root_has_input(plan.collective) ? plan.root : output.index / plan.split;
  const int block = input_blocks(plan) > 1 ? output.rank : 0;
  return {{sender, Buffer::input, block * plan.split + output.index % plan.split}};
}

}  // namespace peerloom::plan
