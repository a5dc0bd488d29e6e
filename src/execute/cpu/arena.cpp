#include "execute/cpu/arena.hpp"

#include <tuple>

namespace peerloom::execute::cpu {

Arena::Arena(group::SymmetricHeap& heap, std::size_t staging_bytes)
    : room_{.scratch_bytes = round_down(staging_bytes / 2, piece_unit),
            // A chunk's last packet may be part empty.
            .packet_bytes = std::tuple_size_v<decltype(Half::packets)> * Packet::capacity * 2 / 3,
            .staged_piece = std::size_t{64} << 10} {
  const std::size_t half_bytes = sizeof(Half) + room_.scratch_bytes;
  region_ = heap.allocate_private(2 * half_bytes);
  for (std::size_t rank = 0; rank < region_->peers.size(); ++rank) {
    for (std::size_t side = 0; side < 2; ++side) {
      halves_.at(side).at(rank) = reinterpret_cast<Half*>(region_->peers[rank] + side * half_bytes);
    }
  }
}

}  // namespace peerloom::execute::cpu
