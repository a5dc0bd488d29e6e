#pragma once

#include <cstddef>

#include "plan/plan.hpp"

namespace peerloom::execute {

/// Chunks and pieces start at multiples of this, so that no two share a pair of cache lines.
inline constexpr std::size_t piece_unit = 128;

/// Part p of a block starts at p times this, so the last parts may be short or empty.
std::size_t chunk_bytes(std::size_t block_bytes, std::size_t split);

/// What an executor has for one call.
struct Room {
  std::size_t scratch_bytes = 0;
  /// Payload only.
  std::size_t packet_bytes = 0;
  std::size_t replicas = 1;
  /// A chunk gets one replica for each so many bytes.
  std::size_t grain = 1;
  /// The longest piece that goes through scratch, chosen so that pieces in flight stay in cache.
  std::size_t staged_piece = 0;
};

/// How a message is cut for a plan. Replica r works in round k on the bytes of each chunk that start at
/// begin + (k * replicas + r) * piece.
struct Cut {
  std::size_t block_bytes = 0;
  std::size_t chunk_bytes = 0;
  std::size_t piece = 0;
  std::size_t replicas = 1;
  std::size_t rounds = 1;
  /// Packets serve once a call, so a long message takes several, in which `begin` moves on by `span`.
  std::size_t calls = 1;

  std::size_t span() const { return rounds * replicas * piece; }
};

/// The sizes in a plan that a cut depends on.
struct Footprint {
  explicit Footprint(const plan::Plan& plan);

  std::size_t split;
  /// Over all copies of the scratch.
  std::size_t scratch_chunks;
  std::size_t packet_chunks;
  /// Takes the place of `Room::staged_piece`, unless it is 0.
  std::size_t staged_piece;
};

/// Throws `InvalidArgument` if not even the shortest piece fits, whatever the message.
Cut cut_message(const Footprint& plan, std::size_t block_bytes, const Room& room);

/// How many slots a channel between two ranks has, in each of its lanes.
inline constexpr std::size_t channel_depth = 4;

/// A message is dealt out to *lanes*, which work side by side, one slot at a time.
struct ChannelCut {
  std::size_t lanes = 1;
  std::size_t slot_bytes = 0;
};

/// A rank's channels from all its peers take at most a quarter as much as its staging area.
ChannelCut cut_channels(std::size_t staging_bytes, int ranks, std::size_t most_lanes);

}  // namespace peerloom::execute
