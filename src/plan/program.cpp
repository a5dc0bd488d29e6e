#include "plan/program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "peerloom/error.hpp"
#include "plan/collective.hpp"
#include "plan/hosts.hpp"
#include "plan/limits.hpp"
#include "plan/verifier/shape.hpp"

namespace peerloom::plan {

Program::Program(std::string name, Collective collective, int ranks, int split)
    : Program({.name = std::move(name), .collective = collective, .split = split, .steps = {}}, ranks) {}

Program::Program(std::string name, CustomCollective collective, int ranks, int split)
    : Program({.name = std::move(name), .split = split, .steps = {}, .custom = std::move(collective)},
              ranks) {}

Program::Program(Plan shape, int ranks)
    : shape_(std::move(shape)), values_(std::clamp(ranks, 0, limits::ranks)) {
  if (ranks < 1 || ranks > limits::ranks)
    refuse(fmt::format("ranks must be 1 to {}, not {}", limits::ranks, ranks));
  shape_.steps.resize(ranks);
  scratch_used_.resize(ranks);
  temporaries_.resize(ranks);
  check_shape();
  for (int rank = 0; rank < ranks; ++rank) {
    for (int index = input_chunks(shape_) - 1; index >= 0; --index) {
      values_[input(rank, index)] = {.extent = input(rank, index), .contributions = 1};
    }
  }
}

void Program::set_root(int root) {
  check_unstarted("root");
  shape_.root = root;
  check_shape();
}

void Program::set_modes(Modes modes) {
  check_unstarted("modes");
  shape_.modes = modes;
  check_shape();
}

void Program::set_hosts(std::vector<int> hosts) {
  shape_.hosts = std::move(hosts);
  check_shape();
}

std::vector<std::vector<int>> Program::ranks_by_host() const {
  std::vector<std::vector<int>> hosts(ranks());
  for (int rank = 0; rank < ranks(); ++rank) hosts[host_of(shape_, rank)].push_back(rank);
  std::erase(hosts, std::vector<int>());
  return hosts;
}

void Program::overlay_from_start() {
  check_unstarted("rule for calls in place");
  plan::overlay_from_start(shape_);
}

void Program::require(Chunk output, std::vector<Chunk> inputs) {
  if (!shape_.custom) refuse(fmt::format("the result of {} is fixed already", collective_name(shape_)));
  check_bounds(output);
  if (output.buffer != Buffer::output) refuse(describe(output) + " is required, but is no output");
  if (inputs.empty()) refuse(describe(output) + " is required to hold no input");
  auto& result = shape_.custom->result;
  const bool is_first = result.empty();
  if (is_first) result.assign(ranks(), std::vector<std::vector<Chunk>>(output_chunks(shape_)));
  std::vector<Chunk>& stated = result[output.rank][output.index];
  if (!stated.empty()) refuse(describe(output) + " is required twice; list all its inputs at once");

  stated = std::move(inputs);
  std::vector<Finding> faults;
  verifier::Findings findings(shape_, faults);
  verifier::check_requirement(shape_, output, findings);
  if (faults.empty()) return;
  stated.clear();
  if (is_first) result.clear();
  refuse(faults.front().message);
}

Chunk Program::temporary(int rank) {
  check_bounds(scratch(rank));
  temporaries_[rank].resize(scratch_used_[rank]);
  temporaries_[rank].push_back(true);
  return scratch(rank, scratch_used_[rank]++);
}

Chunk Program::claim(Chunk chunk) {
  check_bounds(chunk);
  const std::vector<bool>& taken = temporaries_[chunk.rank];
  if (chunk.index < std::ssize(taken) && taken[chunk.index])
    refuse(fmt::format("{} is a temporary: name scratch and slots before making any, or use only one way",
                       describe(chunk)));
  scratch_used_[chunk.rank] = std::max(scratch_used_[chunk.rank], chunk.index + 1);
  return chunk;
}

Chunk Program::slot(int owner, int peer) const {
  if (owner == peer || std::min(owner, peer) < 0 || std::max(owner, peer) >= ranks()) {
    refuse(fmt::format("a slot needs two different ranks from 0 to {}, not {} and {}", ranks() - 1, owner,
                       peer));
  }
  return scratch(owner, position_after(owner, peer, ranks()));
}

std::vector<int> Program::peers_of(int rank) const {
  if (rank < 0 || rank >= ranks()) refuse(fmt::format("ranks are 0 to {}, not {}", ranks() - 1, rank));
  std::vector<int> peers;
  peers.reserve(ranks() - 1);
  for (int distance = 1; distance < ranks(); ++distance) peers.push_back((rank + distance) % ranks());
  return peers;
}

void Program::copy(Chunk from, Chunk to, Transfer transfer, std::optional<int> worker) {
  const Value value = read(from);
  if (from == to) refuse(fmt::format("{} is copied to itself", describe(from)));
  // A reduction over one rank still passes through a reduce, which gives a NaN its fixed bits.
  const bool lone_term = ranks() == 1 && !shape_.custom && reduces(shape_.collective) && !value.complete;
  if (lone_term && to.buffer == Buffer::output) return reduce({from}, to, worker);
  write({transfer == Transfer::push ? from.rank : to.rank,
         {.kind = Step::Kind::copy, .sources = {from}, .destinations = {to}},
         worker},
        value);
}

void Program::reduce(std::vector<Chunk> sources, Chunk into, std::optional<int> worker) {
  if (!may_reduce(shape_)) refuse(fmt::format("{} has no operation to reduce with", collective_name(shape_)));
  if (sources.empty()) refuse(fmt::format("the reduce into {} has no source", describe(into)));

  // A custom collective may combine different blocks, as long as the chunks have one length.
  const int period = shape_.custom ? split() : input_chunks(shape_);
  Value sum = read(sources.front());
  for (std::size_t i = 1; i < sources.size(); ++i) {
    const Value term = read(sources[i]);
    if (term.extent.index % period != sum.extent.index % period) {
      refuse(fmt::format("a reduce mixes input chunk {}, in {}, with input chunk {}, in {}", sum.extent.index,
                         describe(sources.front()), term.extent.index, describe(sources[i])));
    }
    if (!shape_.custom) sum.contributions += term.contributions;
    if (sum.contributions > ranks()) {
      refuse(fmt::format("the reduce into {} counts some rank's input twice", describe(into)));
    }
  }
  const bool completes = !shape_.custom && sum.contributions == ranks() && !sum.complete;
  sum.complete = sum.complete || completes;
  write({into.rank,
         {.kind = Step::Kind::reduce,
          .sources = std::move(sources),
          .destinations = {into},
          .completes = completes},
         worker},
        sum);
}

Chunk Program::send(Chunk from, int rank) {
  if (from.rank == rank) return from;
  const Chunk to = temporary(rank);
  copy(from, to);
  return to;
}

Chunk Program::reduce_at(int rank, std::vector<Chunk> terms) {
  if (terms.empty()) refuse(fmt::format("the reduce at rank {} has no term", rank));
  for (Chunk& term : terms) term = send(term, rank);
  if (terms.size() == 1) return terms.front();
  const Chunk sum = temporary(rank);
  reduce(std::move(terms), sum);
  return sum;
}

void Program::refuse(const std::string& cause) const {
  throw InvalidArgument(fmt::format("program {}: {}", quote(name()), cause));
}

void Program::check_unstarted(std::string_view what) const {
  if (!operations_.empty()) refuse(fmt::format("the {} must be set before the first operation", what));
}

void Program::check_shape() const {
  std::vector<Finding> faults;
  verifier::Findings findings(shape_, faults);
  verifier::check_shape(shape_, findings);
  if (!faults.empty()) refuse(faults.front().message);
}

void Program::check_bounds(const Chunk& chunk) const {
  if (chunk.rank < 0 || chunk.rank >= ranks()) {
    refuse(fmt::format("there is no {}: ranks are 0 to {}", describe(chunk), ranks() - 1));
  }
  if (!is_callers(chunk.buffer) && chunk.buffer != Buffer::scratch) {
    refuse(fmt::format("{} cannot be named: use scratch, and lower with packets", describe(chunk)));
  }
  if (!has_buffer(shape_, chunk.rank, chunk.buffer)) {
    refuse(fmt::format("there is no {}: in {} only the root, rank {}, has one", describe(chunk),
                       collective_name(shape_), root()));
  }
  const int count = is_callers(chunk.buffer) ? chunks_in(shape_, chunk.buffer) : limits::chunks / ranks();
  if (chunk.index < 0 || chunk.index >= count) {
    refuse(fmt::format("there is no {}: its chunks are 0 to {}", describe(chunk), count - 1));
  }
}

Program::Value Program::read(const Chunk& chunk) {
  check_bounds(chunk);
  const Value value = values_[chunk];
  if (value.contributions > 0) return value;
  refuse(describe(chunk) +
         (chunk.buffer == Buffer::input
              ? " is read after a call in place would have overwritten it with output; read it "
                "first, or state Modes::out_of_place"
              : " is read before anything is written to it"));
}

void Program::write(Operation operation, const Value& value) {
  Step& step = operation.step;
  const Chunk to = step.destinations.front();
  check_bounds(to);
  if (to.buffer == Buffer::input)
    refuse(fmt::format("{} is written, but inputs are read-only", describe(to)));
  if (to.buffer == Buffer::output && to.index % split() != value.extent.index % split()) {
    refuse(fmt::format("{} is part {} of its block but is given part {}, which may differ in length",
                       describe(to), to.index % split(), value.extent.index % split()));
  }
  const auto under = input_under(shape_, to);
  if (under && !(step.kind == Step::Kind::copy && step.sources.front() == *under)) values_[*under] = {};
  values_[to] = value;
  step.extent = value.extent;
  if (to.buffer == Buffer::scratch) scratch_used_[to.rank] = std::max(scratch_used_[to.rank], to.index + 1);
  operations_.push_back(std::move(operation));
}

}  // namespace peerloom::plan
