#include "execute/executor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/arithmetic.hpp"
#include "execute/device/channels.hpp"
#include "execute/device/landing.hpp"
#include "execute/device/routine.hpp"
#include "execute/device/sources.hpp"

namespace peerloom::execute {
namespace {

detail::u64* word_at(const std::uint64_t* word) {
  return reinterpret_cast<detail::u64*>(const_cast<std::uint64_t*>(word));
}

class DeviceExecutor final : public Executor {
 public:
  // One-sided calls cannot meet their peers first, so their kernel is loaded now.
  DeviceExecutor(group::Member& member, group::SymmetricHeap& heap, backend::Accelerator& accelerator,
                 Stream own_stream, int ranks_per_device)
      : station_(member, heap, accelerator, own_stream, ranks_per_device),
        own_stream_(own_stream),
        transfer_kernel_(
            station_.load(transfer_source, transfer_kernel_name, {.kind = group::Call::Kind::start})),
        channels_(station_, heap) {
    if (heap.transport() == nullptr) return;
    member.agree({.kind = group::Call::Kind::start}, group::attempt(member.rank(), [&] {
                   if (group::space_of(accelerator) != group::Space::host)
                     heap.transport()->set_landing(
                         make_device_landing(accelerator, transfer_kernel_, station_.identity()));
                 }));
  }

  std::unique_ptr<Routine> prepare(const plan::Plan& plan, const group::Call& call) override {
    return make_device_routine(station_, plan, call);
  }
  std::unique_ptr<Routine> prepare(const UnevenPlans& plans, const group::Call& call) override {
    return make_device_routine(station_, plans, call);
  }
  void admit(const plan::Plan& plan) override { check_fit(station_, plan); }

  void exchange(std::span<const Message> messages, std::optional<Stream> stream) override {
    channels_.exchange(messages, stream);
  }

  void copy(void* to, const void* from, std::size_t bytes, std::optional<Stream> given) override {
    // The lane learns of it afterwards: a copy of pageable memory blocks, and must not hold the lane
    // meanwhile.
    const Stream stream = given.value_or(own_stream_);
    if (!given) {
      // Such a copy also holds up other threads' launches, which the kernels before it may be waiting for.
      station_.accelerator.follow_default_stream(stream);
      station_.accelerator.synchronize(stream);
    }
    station_.accelerator.copy(to, from, bytes, stream);
    station_.lane.enqueue(stream, Lane::Order::stream, [](Stream, bool) {});
    if (given) return;
    station_.accelerator.synchronize(stream);
    station_.check();
  }

  void transfer(const Transfer& transfer, std::optional<Stream> given) override {
    detail::Transfer parameter{};
    parameter.self = station_.identity();
    parameter.to = static_cast<char*>(transfer.to);
    parameter.from = static_cast<char*>(const_cast<void*>(transfer.from));
    parameter.bytes = transfer.bytes;
    parameter.word = word_at(transfer.word);
    parameter.value = transfer.value;
    const bool far = station_.member.is_remote(transfer.peer);
    if (far && transfer.bytes == 0 && transfer.word == nullptr) return;
    if (far) parameter.far = transfer.fetches ? detail::Transfer::source : detail::Transfer::destination;
    const std::size_t blocks =
        far ? 1 : std::min(divide_up(transfer.bytes, detail::Transfer::piece), station_.blocks);
    station_.enqueue(given, Lane::Order::stream, [&](Stream stream, bool /*captured*/) {
      // The end of a launch is what tells that all of several blocks are done.
      if (blocks > 1) {
        launch(parameter, {static_cast<int>(blocks), detail::most_threads}, stream);
        if (transfer.word == nullptr) return;
        parameter.bytes = 0;
      }
      if (transfer.word != nullptr)
        parameter.action = transfer.op == Signal::set ? detail::Transfer::set : detail::Transfer::add;
      launch(parameter, {1, parameter.bytes == 0 ? detail::warp_threads : detail::most_threads}, stream);
    });
  }

  void wait(const Condition& condition, std::optional<Stream> given) override {
    detail::Transfer parameter{};
    parameter.self = station_.identity();
    parameter.word = word_at(condition.word);
    parameter.value = condition.value;
    parameter.action = detail::Transfer::wait;
    parameter.compare = static_cast<detail::u32>(condition.compare);
    station_.enqueue(given, Lane::Order::stream, [&](Stream stream, bool /*captured*/) {
      launch(parameter, {1, detail::warp_threads}, stream);
    });
  }

  void check_reach(const char* what, const void* address, std::optional<Stream> stream) override {
    // Memory that a graph allocates does not exist yet while the graph is being captured.
    if (station_.accelerator.reaches(address) || (stream && station_.accelerator.capture_id(*stream) != 0))
      return;
    throw InvalidArgument(fmt::format(
        "the {} at {} is host memory, which GPU {} cannot reach: use device memory, and Group::copy", what,
        address, station_.accelerator.index()));
  }

  Station* station() override { return &station_; }
  bool idle() override {
    return station_.lane.idle() && (!station_.relay || station_.relay->has_caught_up());
  }
  void drain() override {
    station_.lane.drain();
    if (station_.relay) station_.relay->catch_up();
  }
  void poll() override { station_.health.poll(); }
  void tend() override { station_.health.tend(); }

  void skip_to_call(std::uint32_t number) override {
    drain();
    std::vector<detail::u64> counters(station_.blocks);
    std::byte* const on_device = station_.arena->local + detail::arena::counters;
    copy(counters.data(), on_device, sizeof(detail::u64), {});
    // Stays on the same side of the alternation of halves.
    std::ranges::fill(counters, number - 1 + (number - 1 - counters.front()) % 2);
    copy(on_device, counters.data(), counters.size() * sizeof(detail::u64), {});
  }

 private:
  void launch(const detail::Transfer& parameter, backend::Grid grid, Stream stream) const {
    station_.launch(transfer_kernel_, grid, &parameter, stream);
  }

  Station station_;
  Stream own_stream_;
  backend::Kernel transfer_kernel_;
  DeviceChannels channels_;
};

}  // namespace

std::unique_ptr<Executor> make_device_executor(group::Member& member, group::SymmetricHeap& heap,
                                               backend::Accelerator& device, Stream own_stream,
                                               int ranks_per_device) {
  return std::make_unique<DeviceExecutor>(member, heap, device, own_stream, ranks_per_device);
}

}  // namespace peerloom::execute
