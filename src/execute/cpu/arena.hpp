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

/// Says that the sender has entered the call, and where the receiver reaches its buffers.
struct alignas(group::line_pair) Header {
  std::atomic<std::uint64_t> tag;
  std::byte* input;
  std::byte* output;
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

/// Calls alternate between two of these. The scratch follows it.
///
/// No rank finishes a call before it has heard from every peer. So one that starts call n knows that all
/// have finished call n - 2, and have left this half.
struct Half {
  std::array<Header, max_ranks> headers;
  std::array<Flag, 512> flags;
  std::array<Packet, 1024> packets;

  std::byte* scratch() { return reinterpret_cast<std::byte*>(this + 1); }
};

/// The memory through which the CPU ranks of a group run plans.
class Arena {
 public:
  /// Collective.
  Arena(group::SymmetricHeap& heap, std::size_t staging_bytes);

  const Room& room() const { return room_; }
  Half& half(int rank, std::uint64_t call_number) const {
    return *halves_[call_number % 2][static_cast<std::size_t>(rank)];
  }

 private:
  Room room_;
  std::shared_ptr<const group::Region> region_;
  std::array<std::array<Half*, max_ranks>, 2> halves_{};
};

}  // namespace peerloom::execute::cpu
