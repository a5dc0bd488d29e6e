#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "backend/device.hpp"
#include "group/heap.hpp"
#include "plan/plan.hpp"

namespace peerloom::execute {

/// One call of a plan, with checked arguments.
struct Work {
  group::Call call;
  std::byte* input = nullptr;
  std::byte* output = nullptr;
  std::size_t block_bytes = 0;
  /// Set when the plan touches peers' buffers.
  group::Location input_at{};
  group::Location output_at{};
  std::optional<Stream> stream{};
};

/// A plan made ready for one rank, type and operation.
class Routine : public backend::Resource {
 public:
  virtual void run(const Work& work) = 0;
};

/// A copy and then, unless `word` is null, a signal. All addresses are as this rank's device sees them.
struct Transfer {
  void* to = nullptr;
  const void* from = nullptr;
  std::size_t bytes = 0;
  std::uint64_t* word = nullptr;
  Signal op = Signal::set;
  std::uint64_t value = 0;
  int peer = 0;
};

/// What `wait_signal` waits for.
struct Condition {
  const std::uint64_t* word = nullptr;
  Compare compare = Compare::equal;
  std::uint64_t value = 0;

  bool holds_for(std::uint64_t word_value) const;
};

/// Runs one rank's work on its device. Work without a stream is done when the function returns.
class Executor : public backend::Resource {
 public:
  /// Collective, with the call that needs the routine. It names the type and the operation.
  virtual std::unique_ptr<Routine> prepare(const plan::Plan& plan, const group::Call& call) = 0;

  virtual void copy(void* to, const void* from, std::size_t bytes, std::optional<Stream> stream) = 0;
  virtual void transfer(const Transfer& transfer, std::optional<Stream> stream) = 0;
  virtual void wait(const Condition& condition, std::optional<Stream> stream) = 0;

  /// Throws an `InvalidArgument` that starts with `what` if the device cannot use the address.
  virtual void check_reach(const char* what, const void* address, std::optional<Stream> stream) = 0;

  /// Whether all that was enqueued is done. Any thread may ask, and it never blocks.
  virtual bool idle() = 0;
  virtual void drain() = 0;
  /// Fails the group if a kernel has given up. Any thread may call it, and it costs one load.
  virtual void poll() = 0;
  /// The watch thread's chore: polls, and tells kernels what has become of the group.
  virtual void tend() = 0;

  /// See `Engine::skip_to_call`.
  virtual void skip_to_call(std::uint32_t number) = 0;
};

/// Both are collective, and take their limits from the member's settings.
std::unique_ptr<Executor> make_cpu_executor(group::Member& member, group::SymmetricHeap& heap);
std::unique_ptr<Executor> make_device_executor(group::Member& member, group::SymmetricHeap& heap,
                                               backend::Accelerator& device, Stream own_stream);

}  // namespace peerloom::execute
