#include "execute/cpu/arena.hpp"

#include "group/transport/wire.hpp"

namespace peerloom::execute::cpu {
namespace {

/// What a packet counts for. A chunk's last one may be part empty.
constexpr std::size_t usable_payload = Packet::capacity * 2 / 3;

/// A message costs the network more than a miss of the cache does. But ranks that share a core share its
/// cache.
std::size_t staged_piece(const group::Member& member) {
  if (!member.spans_hosts()) return 64 << 10;
  return (member.crowded() ? 1 : 4) * group::Wire::longest_fragment;
}

}  // namespace

Arena::Size Arena::Size::of(const plan::Plan& plan) {
  const Footprint footprint(plan);
  return {.flags = static_cast<std::size_t>(plan.flags),
          .packets = round_up(divide_up(footprint.packet_chunks * piece_unit, usable_payload), 2),
          .scratch_bytes = footprint.scratch_chunks * piece_unit};
}

bool Arena::Size::covers(const Size& other) const {
  return flags >= other.flags && packets >= other.packets && scratch_bytes >= other.scratch_bytes;
}

std::size_t Arena::Size::bytes() const {
  return max_ranks * sizeof(Header) + flags * sizeof(Flag) + packets * sizeof(Packet) + scratch_bytes;
}

Arena::Arena(const group::Member& member, group::SymmetricHeap& heap, const Size& size,
             group::Call::Kind call)
    : size_(size),
      transport_(heap.transport()),
      room_{.scratch_bytes = size.scratch_bytes,
            .packet_bytes = size.packets * usable_payload,
            .staged_piece = staged_piece(member)},
      region_(heap.allocate_private(2 * size.bytes(), call)) {
  for (std::size_t rank = 0; rank < region_->peers.size(); ++rank) {
    for (std::size_t side = 0; side < 2; ++side) {
      Half& half = halves_.at(side).at(rank);
      half.headers = reinterpret_cast<Header*>(region_->peers[rank] + side * size.bytes());
      half.flags = reinterpret_cast<Flag*>(half.headers + max_ranks);
      half.packets = reinterpret_cast<Packet*>(half.flags + size.flags);
      half.scratch = reinterpret_cast<std::byte*>(half.packets + size.packets);
    }
  }
}

}  // namespace peerloom::execute::cpu
