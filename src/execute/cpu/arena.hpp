#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/arithmetic.hpp"
#include "execute/cut.hpp"
#include "group/heap.hpp"

namespace peerloom::execute::cpu {

/// Stands beside all that a rank writes for a peer in a call, and holds both the call's number and its
/// description. So a rank accepts nothing from a peer in another call, at no cost, and nothing is ever
/// cleared: 64 bits do not wrap.
inline std::uint64_t tag_of(const group::Call& call, std::uint64_t number) {
  const group::Call::Words words = call.words();
  return scramble(words[1]) + (words[0] * 0x9e3779b97f4a7c15 ^ number * 0xd1342543de82ef95);
}

/// What the receiver needs to know of the sender's part in a call.
struct Greeting {
  /// Where the receiver reaches the sender's buffers.
  std::byte* input;
  std::byte* output;
  std::uint64_t factor;
  // With a count per rank. `output` is then the receiver's block.
  std::size_t sent_bytes;
  std::size_t expected_bytes;
  std::size_t longest;
  bool needs_staging;
};

/// Says that the sender has entered the call.
struct alignas(group::line_pair) Header {
  std::atomic<std::uint64_t> tag;
  Greeting greeting;
};

struct alignas(group::line_pair) Flag {
  std::atomic<std::uint64_t> tag;
  /// How many rounds have signalled. Stored before the tag.
  std::atomic<std::uint64_t> rounds;
};

/// One cache line, so that data and tag arrive together.
struct alignas(64) Packet {
  static constexpr std::size_t capacity = 56;

  std::array<std::byte, capacity> payload;
  std::atomic<std::uint64_t> tag;
};

/// One rank's memory for a call. Calls alternate between two of these.
///
/// No rank finishes a call before it has heard from every peer. So one that starts call n knows that all
/// have finished call n - 2, and have left this half.
struct Half {
  Header* headers = nullptr;
  Flag* flags = nullptr;
  Packet* packets = nullptr;
  std::byte* scratch = nullptr;
};

/// The memory through which the CPU ranks of a group run plans.
class Arena {
 public:
  /// Of one half.
  struct Size {
    std::size_t flags = 512;
    std::size_t packets = 1024;
    std::size_t scratch_bytes = 0;

    /// The least that runs the plan.
    static Size of(const plan::Plan& plan);
    bool covers(const Size& other) const;
    std::size_t bytes() const;
  };

  /// Collective.
  Arena(const group::Member& member, group::SymmetricHeap& heap, const Size& size, group::Call::Kind call);

  const Size& size() const { return size_; }
  const Room& room() const { return room_; }
  /// Null on one host.
  group::Transport* transport() const { return transport_; }
  /// By rank.
  const Half* halves(std::uint64_t call_number) const { return halves_[call_number % 2].data(); }

 private:
  Size size_;
  group::Transport* transport_;
  Room room_;
  std::shared_ptr<const group::Region> region_;
  std::array<std::array<Half, max_ranks>, 2> halves_{};
};

}  // namespace peerloom::execute::cpu
