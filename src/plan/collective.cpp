#include "plan/collective.hpp"

#include <algorithm>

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

bool may_reduce(const Plan& plan) { return plan.custom || reduces(plan.collective); }

bool runs_in_place(const Plan& plan) {
  return plan.modes != Modes::out_of_place && !(plan.custom && plan.custom->in_place.empty());
}

std::optional<Chunk> input_under(const Plan& plan, const Chunk& chunk) {
  if (chunk.buffer != Buffer::output) return std::nullopt;
  if (!plan.custom) return input_under(chunk, plan.collective, plan.split);
  if (plan.custom->in_place.empty()) return std::nullopt;
  const std::optional<int> index = plan.custom->in_place[chunk.rank][chunk.index];
  return index ? std::optional(Chunk{chunk.rank, Buffer::input, *index}) : std::nullopt;
}

std::vector<Chunk> required_in(const Plan& plan, const Chunk& output) {
  if (!states_result(plan)) return {};
  if (plan.custom) {
    std::vector<Chunk> stated = plan.custom->result[output.rank][output.index];
    std::ranges::sort(stated);
    return stated;
  }
  if (!reduces(plan.collective))
    return {{output.index / plan.split, Buffer::input, output.index % plan.split}};
  std::vector<Chunk> inputs(plan.ranks(), *input_under(plan, output));
  for (int rank = 0; rank < plan.ranks(); ++rank) inputs[rank].rank = rank;
  return inputs;
}

}  // namespace peerloom::plan
