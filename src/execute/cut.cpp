#include "execute/cut.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "peerloom/error.hpp"

namespace peerloom::execute {

Footprint::Footprint(const plan::Plan& plan)
    : split(static_cast<std::size_t>(plan.split)),
      scratch_chunks(static_cast<std::size_t>(plan.scratch_chunks) * static_cast<std::size_t>(plan.depth)),
      packet_chunks(static_cast<std::size_t>(plan.packet_chunks)),
      staged_piece(round_up(static_cast<std::size_t>(plan.piece_bytes), piece_unit)) {}

std::size_t chunk_bytes(std::size_t block_bytes, std::size_t split) {
  return round_up(std::max<std::size_t>(divide_up(block_bytes, split), 1), piece_unit);
}

Cut cut_message(const Footprint& plan, std::size_t block_bytes, const Room& room) {
  // The bytes of one chunk that can be under way at once, and the most of them in one piece.
  // Kernels index a piece with 32 bits.
  std::size_t under_way = ~std::size_t{0};
  std::size_t longest = std::size_t{1} << 30;
  if (plan.scratch_chunks != 0) {
    under_way = room.scratch_bytes / plan.scratch_chunks;
    longest = plan.staged_piece != 0 ? plan.staged_piece : room.staged_piece;
  }
  if (plan.packet_chunks != 0) under_way = std::min(under_way, room.packet_bytes / plan.packet_chunks);
  if (under_way < piece_unit) {
    throw InvalidArgument(
        fmt::format("the plan's {} scratch chunks and {} packet chunks do not fit the staging area",
                    plan.scratch_chunks, plan.packet_chunks));
  }

  Cut cut{.block_bytes = block_bytes};
  cut.chunk_bytes = chunk_bytes(block_bytes, plan.split);
  cut.replicas = std::min({divide_up(cut.chunk_bytes, room.grain), room.replicas, under_way / piece_unit});
  longest = round_down(std::min(longest, under_way / cut.replicas), piece_unit);
  // Equal pieces, so that the last round is not left with a sliver.
  const std::size_t passes = divide_up(cut.chunk_bytes, cut.replicas * longest);
  cut.piece = round_up(divide_up(cut.chunk_bytes, cut.replicas * passes), piece_unit);
  (plan.packet_chunks != 0 ? cut.calls : cut.rounds) = passes;
  return cut;
}

ChannelCut cut_channels(std::size_t staging_bytes, int ranks, std::size_t most_lanes) {
  constexpr std::size_t short_slot = 16 << 10;
  constexpr std::size_t long_slot = 64 << 10;
  const std::size_t per_slot =
      staging_bytes / 4 / static_cast<std::size_t>(std::max(ranks - 1, 1)) / channel_depth;
  const std::size_t lanes = std::clamp<std::size_t>(per_slot / short_slot, 1, most_lanes);
  return {lanes, std::clamp(round_down(per_slot / lanes, piece_unit), piece_unit, long_slot)};
}

}  // namespace peerloom::execute
