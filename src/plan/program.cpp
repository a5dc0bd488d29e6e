#include "plan/program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/names.hpp"
#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom::plan {
namespace {

// Far above real programs. They keep a stray number from becoming a huge table.
constexpr int most_ranks = 1024;
constexpr int most_chunks = 1 << 16;

}  // namespace

Program::Program(std::string name, Collective collective, int ranks, int split)
    : name_(std::move(name)),
      collective_(collective),
      ranks_(ranks),
      split_(split),
      values_(std::clamp(ranks, 0, most_ranks)) {
  if (ranks < 1 || ranks > most_ranks)
    refuse(fmt::format("ranks must be 1 to {}, not {}", most_ranks, ranks));
  const int blocks = std::max(input_blocks(collective, ranks), output_blocks(collective, ranks));
  if (split < 1 || split > most_chunks / blocks) {
    refuse(fmt::format("split must be 1 to {}, not {}", most_chunks / blocks, split));
  }
  for (int rank = 0; rank < ranks; ++rank) {
    for (int index = input_blocks(collective, ranks) * split - 1; index >= 0; --index) {
      values_[input(rank, index)] = {.extent = input(rank, index), .contributions = 1};
    }
  }
}

Chunk Program::slot(int owner, int peer) const {
  if (owner == peer || std::min(owner, peer) < 0 || std::max(owner, peer) >= ranks_) {
    refuse(
        fmt::format("a slot needs two different ranks from 0 to {}, not {} and {}", ranks_ - 1, owner, peer));
  }
  return scratch(owner, position_after(owner, peer, ranks_));
}

std::vector<int> Program::peers_of(int rank) const {
  std::vector<int> peers;
  peers.reserve(ranks_ - 1);
  for (int distance = 1; distance < ranks_; ++distance) peers.push_back((rank + distance) % ranks_);
  return peers;
}

void Program::copy(Chunk from, Chunk to, Transfer transfer) {
  const Value value = read(from);
  if (from == to) refuse(fmt::format("{} is copied to itself", describe(from)));
  write(transfer == Transfer::push ? from.rank : to.rank,
        {.kind = Step::Kind::copy, .sources = {from}, .destinations = {to}}, value);
}

void Program::reduce(std::vector<Chunk> sources, Chunk into) {
  if (!reduces(collective_)) refuse(fmt::format("{} has no operation to reduce with", name_of(collective_)));
  if (sources.empty()) refuse(fmt::format("the reduce into {} has no source", describe(into)));

  Value sum = read(sources.front());
  for (std::size_t i = 1; i < sources.size(); ++i) {
    const Value term = read(sources[i]);
    if (term.extent.index != sum.extent.index) {
      refuse(fmt::format("a reduce mixes input chunk {}, in {}, with input chunk {}, in {}", sum.extent.index,
                         describe(sources.front()), term.extent.index, describe(sources[i])));
    }
    sum.contributions += term.contributions;
    if (sum.contributions > ranks_) {
      refuse(fmt::format("the reduce into {} counts some rank's input twice", describe(into)));
    }
  }
  const bool completes = sum.contributions == ranks_ && !sum.complete;
  sum.complete = sum.contributions == ranks_;
  write(into.rank,
        {.kind = Step::Kind::reduce,
         .sources = std::move(sources),
         .destinations = {into},
         .completes = completes},
        sum);
}

void Program::refuse(const std::string& cause) const {
  throw InvalidArgument(fmt::format("program {}: {}", quote(name_), cause));
}

void Program::check_bounds(const Chunk& chunk) const {
  if (chunk.rank < 0 || chunk.rank >= ranks_) {
    refuse(fmt::format("there is no {}: ranks are 0 to {}", describe(chunk), ranks_ - 1));
  }
  if (!is_callers(chunk.buffer) && chunk.buffer != Buffer::scratch) {
    refuse(fmt::format("{} cannot be named: use scratch, and lower with packets", describe(chunk)));
  }
  int count = most_chunks;
  if (chunk.buffer == Buffer::input) count = input_blocks(collective_, ranks_) * split_;
  if (chunk.buffer == Buffer::output) count = output_blocks(collective_, ranks_) * split_;
  if (chunk.index < 0 || chunk.index >= count) {
    refuse(fmt::format("there is no {}: its chunks are 0 to {}", describe(chunk), count - 1));
  }
}

Program::Value Program::read(const Chunk& chunk) {
  check_bounds(chunk);
  const Value value = values_[chunk];
  if (value.contributions > 0) return value;
  refuse(describe(chunk) + (chunk.buffer == Buffer::input
                                ? " is read after a call in place would have overwritten it with output"
                                : " is read before anything is written to it"));
}

void Program::write(int rank, Step step, const Value& value) {
  const Chunk to = step.destinations.front();
  check_bounds(to);
  if (to.buffer == Buffer::input)
    refuse(fmt::format("{} is written, but inputs are read-only", describe(to)));
  if (to.buffer == Buffer::output && to.index % split_ != value.extent.index % split_) {
    refuse(fmt::format("{} is part {} of its block but is given part {}, which may differ in length",
                       describe(to), to.index % split_, value.extent.index % split_));
  }
  const auto under = input_under(to, collective_, split_);
  if (under && !(step.kind == Step::Kind::copy && step.sources.front() == *under)) values_[*under] = {};
  values_[to] = value;
  step.extent = value.extent;
  operations_.push_back({rank, std::move(step)});
}

}  // namespace peerloom::plan
