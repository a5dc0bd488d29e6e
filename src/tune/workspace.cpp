#include "tune/workspace.hpp"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"

namespace peerloom::tune {
namespace {

/// Differs from rank to rank, so that a copy which runs over from a peer's guard into this one shows.
std::byte guard_byte(std::size_t offset, int rank) {
  return static_cast<std::byte>(scramble(offset + 1) + static_cast<std::uint64_t>(rank));
}

}  // namespace

Workspace::Workspace(const Workload& workload, std::size_t count, int rank, int ranks)
    : workload_(workload), expected_{workload.collective,           workload.op,  rank, ranks, 0,
                                     workload.data(Data::moderate), workload.root} {
  expected_.custom = workload.custom();
  if (workload.scaled) expected_.factors = factors_for(workload.type, ranks, expected_.data);
  const ops::Shape shape = workload.shape(rank, ranks);
  const std::size_t inputs = shape.input_blocks * count;
  const std::size_t outputs = shape.output_blocks * count;
  if (!workload.in_place || !shape.in_place_at || shape.input_blocks == 0 || shape.output_blocks == 0) {
    if (shape.input_blocks != 0) input_ = append(inputs);
    if (shape.output_blocks != 0) output_ = append(outputs);
    return;
  }
  const std::size_t input_start = static_cast<std::size_t>(std::max(-*shape.in_place_at, 0)) * count;
  const std::size_t output_start = static_cast<std::size_t>(std::max(*shape.in_place_at, 0)) * count;
  const Place whole = append(std::max(input_start + inputs, output_start + outputs));
  input_ = {whole.offset + input_start * size_of(workload.type), inputs};
  output_ = {whole.offset + output_start * size_of(workload.type), outputs};
}

View Workspace::view_of(const Place& place, std::byte* memory) const {
  return place.offset == 0 ? View() : View(memory + place.offset, place.count, workload_.type);
}

std::optional<Number> Workspace::factor() const {
  if (expected_.factors.empty()) return std::nullopt;
  return expected_.factors[expected_.rank];
}

Workspace::Place Workspace::append(std::size_t count) {
  const Place place{bytes_, count};
  const std::size_t end = place.offset + count * size_of(workload_.type);
  bytes_ = round_up(end, alignment) + alignment;
  guards_.push_back({end, bytes_});
  return place;
}

void Workspace::prepare(std::byte* memory, std::uint64_t seed, Data data) {
  expected_.seed = seed;
  expected_.data = workload_.data(data);
  for (const Gap& gap : guards_) {
    for (std::size_t at = gap.begin; at < gap.end; ++at) memory[at] = guard_byte(at, expected_.rank);
  }
  poison(output(memory), expected_);
  const std::size_t period = std::min(input_.count, data_period);
  input_period_.resize(period * size_of(workload_.type));
  fill({input_period_.data(), period, workload_.type}, seed, expected_.rank, 0, expected_.data);
  rewrite_input(memory);
}

void Workspace::rewrite_input(std::byte* memory) const {
  const std::size_t bytes = input(memory).bytes();
  for (std::size_t at = 0; at < bytes; at += input_period_.size()) {
    std::memcpy(memory + input_.offset + at, input_period_.data(),
                std::min(input_period_.size(), bytes - at));
  }
}

std::size_t Workspace::count_changed_input(std::byte* memory) const {
  const auto changed = [&](std::size_t first, std::size_t end) {
    const ConstView part(memory + input_.offset + first * size_of(workload_.type), end - first,
                         workload_.type);
    return count_changed(part, expected_.seed, expected_.rank, first, expected_.data);
  };
  // How many elements of the input lie before a place in memory.
  const auto before = [&](std::size_t offset) {
    return std::min((std::max(offset, input_.offset) - input_.offset) / size_of(workload_.type),
                    input_.count);
  };
  return changed(0, before(output_.offset)) +
         changed(before(output_.offset + output(memory).bytes()), input_.count);
}

Faults Workspace::check(std::byte* memory) const {
  Faults faults{.output = count_wrong(output(memory), expected_), .input = count_changed_input(memory)};
  for (const Gap& gap : guards_) {
    for (std::size_t at = gap.begin; at < gap.end; ++at) {
      if (memory[at] != guard_byte(at, expected_.rank)) ++faults.guard;
    }
  }
  return faults;
}

}  // namespace peerloom::tune
