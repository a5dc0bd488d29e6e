#pragma once

#include <compare>
#include <cstdint>

namespace peerloom {

/// What programs and plans move. A rank's input and output are rows of *blocks*, each as long as the call's
/// count, and each block is cut into `split` chunks: chunk i is part i % split of block i / split. Lengths
/// are bound at the call; a block's last parts may be short or empty.
struct Chunk {
  enum class Buffer : std::uint8_t {
    input,
    output,
    scratch,
    /// Scratch that carries its own arrival flag, which only lowering makes. A packet chunk is written once
    /// and read only by its owner; reading it waits for the data. Its arrival orders no other memory.
    packets,
  };

  int rank = 0;
  Buffer buffer = Buffer::input;
  int index = 0;

  auto operator<=>(const Chunk&) const = default;
};

/// The calls that a plan is meant for, and so is verified for.
enum class Modes : std::uint8_t { both, in_place, out_of_place };

/// Who performs a copy between two ranks: the source's rank pushes, the destination's pulls.
enum class Transfer : std::uint8_t { push, pull };

}  // namespace peerloom
