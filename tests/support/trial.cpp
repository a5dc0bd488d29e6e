#include "support/trial.hpp"

#include <algorithm>
#include <cstring>
#include <ostream>
#include <span>
#include <stdexcept>
#include <variant>

#include "algorithms/catalog.hpp"
#include "base/names.hpp"

namespace peerloom::test {
namespace {

constexpr std::size_t guard_bytes = 4096;

std::ostream& operator<<(std::ostream& out, const Place& place) {
  return out << (place.memory == Memory::plain ? "plain" : "symmetric") << '+' << place.offset;
}

/// The part of `whole` that belongs to `rank`, if it has one for each rank.
View block_of(View whole, std::size_t count, int rank) {
  if (whole.count == count) return whole;
  return {static_cast<std::byte*>(whole.data) + rank * count * size_of(whole.type), count, whole.type};
}

/// The place of `view`, which lies on the device after `start`, in a copy on the host.
View mirror(View view, const std::byte* start, std::vector<std::byte>& copy) {
  return {copy.data() + (static_cast<std::byte*>(view.data) - start), view.count, view.type};
}

std::span<std::byte> bytes_of(View view) { return {static_cast<std::byte*>(view.data), view.bytes()}; }

View as_view(std::byte* data, std::size_t bytes) { return {data, bytes, DataType::uint8}; }

}  // namespace

Call Call::in(Memory memory) const {
  Call call = *this;
  call.input.memory = memory;
  call.output.memory = memory;
  return call;
}

std::ostream& operator<<(std::ostream& out, const Call& call) {
  out << name_of(call.collective) << '(' << call.count << ' ' << name_of(call.type) << ", "
      << name_of(call.op) << ", " << (call.algorithm.empty() ? "default" : call.algorithm) << ", ";
  if (is_rooted(call.collective)) out << "root " << call.root << (call.omits_unused ? " alone, " : ", ");
  if (call.scaling != Scaling::none)
    out << (call.scaling == Scaling::number ? "times a number, " : "times an element, ");
  out << call.input;
  return call.in_place ? out << " in place)" : out << " to " << call.output << ')';
}

std::size_t most_blocks(Collective collective, int ranks) {
  return static_cast<std::size_t>(
      std::max(input_blocks(collective, ranks), output_blocks(collective, ranks)));
}

std::vector<Call> calls_of_every_algorithm() {
  std::vector<Call> calls;
  for (const algorithms::Algorithm& algorithm : algorithms::catalog()) {
    const Call call{.collective = algorithm.collective, .algorithm = algorithm.name};
    calls.push_back(call.in(algorithm.needs_symmetric ? Memory::symmetric : Memory::plain));
  }
  return calls;
}

Trial::Trial(Group& group, std::size_t capacity, std::uint32_t series)
    : group_(&group),
      region_bytes_(capacity + 2 * guard_bytes + most_offset * sizeof(double)),
      plain_{group.device().allocate(region_bytes_), group.device().allocate(region_bytes_)},
      symmetric_{group.allocate_bytes(region_bytes_), group.allocate_bytes(region_bytes_)},
      factor_element_(group.device().allocate(sizeof(double))),
      seed_(std::uint64_t{series} << 32) {}

View Trial::lay_out(Region& region, int allocation, Place place, std::size_t count) {
  const std::size_t start = guard_bytes + place.offset * size_of(call_.type);
  const std::size_t bytes = start + count * size_of(call_.type) + guard_bytes;
  if (bytes > region_bytes_) throw std::length_error("the call does not fit its trial");
  const bool plain = place.memory == Memory::plain;
  region.device = static_cast<std::byte*>(plain ? plain_[allocation].data() : symmetric_[allocation].local());
  // Guards differ between ranks and allocations, so that copying one over another shows too.
  region.image.assign(bytes, static_cast<std::byte>(0x41 + 2 * group_->rank() + allocation));
  return {region.device + start, count, call_.type};
}

std::vector<tune::Number> Trial::choose_factors() {
  factor_.reset();
  if (call_.scaling == Scaling::none) return {};
  std::vector<tune::Number> factors = tune::factors_for(call_.type, group_->size(), call_.data);
  if (call_.scaling == Scaling::number) {
    factor_ = std::visit([](auto number) { return Factor(number); }, factors[group_->rank()]);
    return factors;
  }
  // These are new in each call, so a replay must read them again.
  const tune::Data data = call_.data == tune::Data::exact ? tune::Data::signs : tune::Data::moderate;
  for (int rank = 0; rank < group_->size(); ++rank) {
    std::uint64_t bits = 0;
    const View element(&bits, 1, call_.type);
    tune::fill(element, ~seed_, rank, 0, data);
    factors[rank] = tune::value_at(call_.type, &bits);
    if (rank == group_->rank()) group_->copy({factor_element_.data(), 1, call_.type}, element);
  }
  factor_ = Factor::at(factor_element_.data());
  return factors;
}

void Trial::prepare(const Call& call) {
  call_ = call;
  call_.data = tune::data_for(call.collective, call.algorithm, call.type, call.data);
  if (!call.algorithm.empty()) call_.in_place &= algorithms::find(call.collective, call.algorithm).in_place;
  ++seed_;
  const int rank = group_->rank();
  expected_ = {call.collective, call.op,    rank,      group_->size(),
               seed_,           call_.data, call.root, choose_factors()};
  const std::size_t inputs = call.count * input_blocks(call.collective, group_->size());
  const std::size_t outputs = call.count * output_blocks(call.collective, group_->size());
  const int first = call.swapped ? 1 : 0;
  if (call_.in_place) {
    const View whole = lay_out(regions_[0], first, call.input, std::max(inputs, outputs));
    input_ = block_of(whole, inputs, rank);
    output_ = block_of(whole, outputs, rank);
    regions_[1].image.clear();
  } else {
    input_ = lay_out(regions_[0], first, call.input, inputs);
    output_ = lay_out(regions_[1], 1 - first, call.output, outputs);
  }
  const View poisoned = mirror(output_, output_region().device, output_region().image);
  tune::poison(poisoned, expected_);
  right_.resize(poisoned.bytes());
  std::ranges::transform(bytes_of(poisoned), right_.begin(), [](std::byte wrong) { return ~wrong; });
  if (has_input(call.collective, rank, call.root)) {
    tune::fill(mirror(input_, regions_[0].device, regions_[0].image), seed_, rank, 0, call_.data);
  }
  for (Region& region : regions_) {
    const std::size_t bytes = region.image.size();
    if (bytes > 0) group_->copy(as_view(region.device, bytes), as_view(region.image.data(), bytes));
  }
}

void Trial::call(std::optional<Stream> stream) {
  const CallOptions options{.stream = stream, .algorithm = call_.algorithm, .factor = factor_};
  const int root = call_.root;
  const View input =
      !call_.omits_unused || has_input(call_.collective, group_->rank(), root) ? input_ : View();
  const View output =
      !call_.omits_unused || has_output(call_.collective, group_->rank(), root) ? output_ : View();
  switch (call_.collective) {
    case Collective::all_reduce: return group_->all_reduce(input, output, call_.op, options);
    case Collective::all_gather: return group_->all_gather(input, output, options);
    case Collective::reduce_scatter: return group_->reduce_scatter(input, output, call_.op, options);
    case Collective::all_to_all: return group_->all_to_all(input, output, options);
    case Collective::broadcast: return group_->broadcast(input, output, root, options);
    case Collective::reduce: return group_->reduce(input, output, call_.op, root, options);
    case Collective::gather: return group_->gather(input, output, root, options);
    case Collective::scatter: return group_->scatter(input, output, root, options);
  }
}

testing::AssertionResult Trial::check() {
  for (Region& region : regions_) {
    const std::size_t bytes = region.image.size();
    if (bytes == 0) continue;
    std::vector<std::byte> found(bytes);
    group_->copy(as_view(found.data(), bytes), as_view(region.device, bytes));
    if (&region == &output_region() && has_output(call_.collective, group_->rank(), call_.root)) {
      const View output = mirror(output_, region.device, found);
      if (!right_.empty() && std::memcmp(output.data, right_.data(), right_.size()) != 0) {
        return testing::AssertionFailure() << call_ << ": " << tune::count_wrong(output, expected_) << " of "
                                           << output.count << " are wrong";
      }
      std::memcpy(mirror(output_, region.device, region.image).data, output.data, output.bytes());
    }
    if (std::memcmp(found.data(), region.image.data(), bytes) != 0) {
      const auto changed = std::ranges::mismatch(found, region.image).in1 - found.begin();
      return testing::AssertionFailure()
             << call_ << " changed byte " << changed << " of the " << bytes << " round its "
             << (&region == regions_.data() ? "input" : "output");
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Trial::run(const Call& call) {
  prepare(call);
  this->call();
  return check();
}

}  // namespace peerloom::test
