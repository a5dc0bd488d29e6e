#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "backend/device.hpp"
#include "group/heap.hpp"
#include "plan/plan.hpp"

namespace peerloom::execute {

struct Station;

/// Where the blocks of a call with a count per rank start, in bytes. Each list has one more entry, for the
/// end.
struct Blocks {
  std::span<const std::size_t> input;
  std::span<const std::size_t> output;
  /// This rank cannot let its peers write into its output.
  bool needs_staging = true;

  /// The bytes for a peer: an input of one block goes to all.
  std::size_t to(std::size_t peer) const {
    return input.size() == 2 ? input[1] : input[peer + 1] - input[peer];
  }
  std::size_t from(std::size_t peer) const { return output[peer + 1] - output[peer]; }
  std::size_t longest() const;
};

/// One call of a plan, with checked arguments.
struct Work {
  group::Call call;
  std::byte* input = nullptr;
  std::byte* output = nullptr;
  std::size_t block_bytes = 0;
  /// Set for a buffer that peers touch.
  group::Location input_at{};
  group::Location output_at{};
  std::optional<Stream> stream{};
  /// Of a pre-multiplied sum: the factor's bits in the type of the sum, unless it is an element in memory.
  std::uint64_t factor = 0;
  const void* factor_at = nullptr;
  /// Takes the place of `block_bytes`.
  const Blocks* blocks = nullptr;
};

/// The two plans of a collective with a count per rank. Ranks learn in each call how long the longest block
/// is, and whether all can run the direct one.
///
/// Both have whole blocks for chunks, and move each straight to the rank that needs it, so that every rank
/// knows the lengths that it handles. The direct one touches only peers' outputs.
struct UnevenPlans {
  plan::Plan staged;
  plan::Plan direct;
};

/// One end of a message between two ranks.
struct Message {
  /// A send or a receive, with its peer.
  group::Call call;
  std::byte* data = nullptr;
  /// Where the peer reaches the data of a send that it is to fetch for itself, or 0.
  std::uint64_t seen_at = 0;

  int peer() const { return call.root; }
  bool sends() const { return call.kind == group::Call::Kind::send; }
  std::size_t bytes() const { return call.count * size_of(call.type); }
  /// Only messages of one channel wait for each other.
  bool shares_channel(const Message& other) const {
    return peer() == other.peer() && sends() == other.sends();
  }
};

inline constexpr std::size_t most_messages = 4096;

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
  /// It is the source that is the peer's, and not the destination.
  bool fetches = false;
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
  virtual std::unique_ptr<Routine> prepare(const UnevenPlans& plans, const group::Call& call) = 0;
  /// Collective. Makes room for a plan of the user's, or throws an `InvalidArgument` on all ranks.
  virtual void admit(const plan::Plan& plan) = 0;

  /// Those of a channel stand together, in their order. No message is to this rank itself.
  virtual void exchange(std::span<const Message> messages, std::optional<Stream> stream) = 0;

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

  /// Where the user's kernels are launched. Null on the CPU.
  virtual Station* station() { return nullptr; }

  /// See `Engine::skip_to_call`.
  virtual void skip_to_call(std::uint32_t number) = 0;
};

/// Both are collective, and take their limits from the member's settings.
std::unique_ptr<Executor> make_cpu_executor(group::Member& member, group::SymmetricHeap& heap);
std::unique_ptr<Executor> make_device_executor(group::Member& member, group::SymmetricHeap& heap,
                                               backend::Accelerator& device, Stream own_stream,
                                               int ranks_per_device);

}  // namespace peerloom::execute
