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
    : type_(workload.type),
      algorithm_(workload.algorithm),
      in_place_(workload.in_place),
      expected_{workload.collective, workload.op, rank, ranks, 0, Data::moderate} {
  const std::size_t input_count = count * static_cast<std::size_t>(input_blocks(workload.collective, ranks));
  const std::size_t output_count =
      count * static_cast<std::size_t>(output_blocks(workload.collective, ranks));
  if (!in_place_) {
    input_ = append(input_count);
    output_ = append(output_count);
    return;
  }
  const Place whole = append(std::max(input_count, output_count));
  const Place own_block{whole.offset + static_cast<std::size_t>(rank) * count * size_of(type_), count};
  input_ = input_count == whole.count ? whole : own_block;
  output_ = output_count == whole.count ? whole : own_block;
}

Workspace::Place Workspace::append(std::size_t count) {
  const Place place{bytes_, count};
  const std::size_t end = place.offset + count * size_of(type_);
  bytes_ = round_up(end, alignment) + alignment;
  guards_.push_back({end, bytes_});
  return place;
}

void Workspace::prepare(std::byte* memory, std::uint64_t seed, Data data) {
  expected_.seed = seed;
  expected_.data = data_for(expected_.collective, algorithm_, type_, data);
  for (const Gap& gap : guards_) {
    for (std::size_t at = gap.begin; at < gap.end; ++at) memory[at] = guard_byte(at, expected_.rank);
  }
  poison(output(memory), expected_);
  const std::size_t period = std::min(input_.count, data_period);
  input_period_.resize(period * size_of(type_));
  fill({input_period_.data(), period, type_}, seed, expected_.rank, 0, expected_.data);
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
    const ConstView part(memory + input_.offset + first * size_of(type_), end - first, type_);
    return count_changed(part, expected_.seed, expected_.rank, first, expected_.data);
  };
  if (!in_place_) return changed(0, input_.count);
  if (input_.count <= output_.count) return 0;
  const std::size_t own_block = (output_.offset - input_.offset) / size_of(type_);
  return changed(0, own_block) + changed(own_block + output_.count, input_.count);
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
