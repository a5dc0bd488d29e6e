#include "support/trial.hpp"

#include <algorithm>
#include <cstring>
#include <ostream>
#include <stdexcept>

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
      << name_of(call.op) << ", " << (call.algorithm.empty() ? "default" : call.algorithm) << ", "
      << call.input;
  return call.in_place ? out << " in place)" : out << " to " << call.output << ')';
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

tune::Expected Trial::expected() const {
  return {call_.collective, call_.op, group_->rank(), group_->size(), seed_, call_.data};
}

void Trial::prepare(const Call& call) {
  call_ = call;
  call_.data = tune::data_for(call.collective, call.algorithm, call.type, call.data);
  ++seed_;
  const int rank = group_->rank();
  const std::size_t inputs = call.count * input_blocks(call.collective, group_->size());
  const std::size_t outputs = call.count * output_blocks(call.collective, group_->size());
  const int first = call.swapped ? 1 : 0;
  if (call.in_place) {
    const View whole = lay_out(regions_[0], first, call.input, std::max(inputs, outputs));
    input_ = block_of(whole, inputs, rank);
    output_ = block_of(whole, outputs, rank);
    regions_[1].image.clear();
  } else {
    input_ = lay_out(regions_[0], first, call.input, inputs);
    output_ = lay_out(regions_[1], 1 - first, call.output, outputs);
  }
  tune::poison(mirror(output_, output_region().device, output_region().image), expected());
  tune::fill(mirror(input_, regions_[0].device, regions_[0].image), seed_, rank, 0, call_.data);
  for (Region& region : regions_) {
    const std::size_t bytes = region.image.size();
    if (bytes > 0) group_->copy(as_view(region.device, bytes), as_view(region.image.data(), bytes));
  }
}

void Trial::call(std::optional<Stream> stream) {
  const CallOptions options{.stream = stream, .algorithm = call_.algorithm};
  switch (call_.collective) {
    case Collective::all_reduce: return group_->all_reduce(input_, output_, call_.op, options);
    case Collective::all_gather: return group_->all_gather(input_, output_, options);
    case Collective::reduce_scatter: return group_->reduce_scatter(input_, output_, call_.op, options);
    default: throw std::logic_error("no such call");
  }
}

testing::AssertionResult Trial::check() {
  for (Region& region : regions_) {
    const std::size_t bytes = region.image.size();
    if (bytes == 0) continue;
    std::vector<std::byte> found(bytes);
    group_->copy(as_view(found.data(), bytes), as_view(region.device, bytes));
    if (&region == &output_region()) {
      const View output = mirror(output_, region.device, found);
      if (const std::size_t wrong = tune::count_wrong(output, expected())) {
        return testing::AssertionFailure()
               << call_ << ": " << wrong << " of " << output.count << " are wrong";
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
