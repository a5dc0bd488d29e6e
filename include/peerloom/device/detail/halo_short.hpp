#pragma once

// Faces that go as packets. Each thread is on its own.

#include "peerloom/device/detail/halo_call.hpp"

namespace peerloom::detail::halo {

/// A lane's bytes of a face.
struct Stretch {
  u32 begin;
  u32 end;

  /// Calls `visit(offset, bytes from there to the end)` for each of this thread's packets.
  template <class Visit>
  PEERLOOM_INLINE void each(Visit&& visit) const {
#pragma unroll 1
    for (u32 offset = begin + thread_index() * packet_payload; offset < end;
         offset += thread_count() * packet_payload) {
      visit(offset, end - offset);
    }
  }
};

PEERLOOM_INLINE Stretch stretch_of(const Side& side, u32 lane) {
  const auto bytes = static_cast<u32>(side.bytes);
  const auto stretch = static_cast<u32>(side.stretch);
  return {lane * stretch, (lane + 1) * stretch < bytes ? (lane + 1) * stretch : bytes};
}

template <bool Sums, class AnyWalker>
PEERLOOM_INLINE void send_stretch(const Call& call, const AnyWalker& face, Stretch stretch, char* packets,
                                  const Layers& layers) {
  stretch.each([&](u32 offset, u32 left) {
    const u64 payload = gather<Sums>(face, offset, left, layers);
    if (!call.given_up) store_relaxed(packet_at({call.in_half(packets)}, offset), pack(payload, call.number));
  });
}

template <bool Sums, class AnyWalker>
PEERLOOM_INLINE void receive_stretch(Call& call, const AnyWalker& face, Stretch stretch, char* packets,
                                     int peer, Sum sum) {
  stretch.each([&](u32 offset, u32 left) {
    char* const first = Sums ? nullptr : face.at(offset);
    const u64 payload = call.await_packet(peer, packet_at({call.in_half(packets)}, offset));
    if (!call.given_up) scatter<Sums>(face, first, offset, left, payload, sum);
  });
}

PEERLOOM_INLINE void send_label(const Call& call, const Side& out) {
#pragma unroll 1
  for (u32 i = from_last(); i < label_words; i += thread_count()) call.send_word(out, i, out.header.label[i]);
}

template <bool Sums>
PEERLOOM_INLINE void send_packets(const Call& call, const Side& out, u32 lane) {
  send_stretch<Sums>(call, Walker(call.strand_of(out)), stretch_of(out, lane), out.peers_port + out.offset,
                     out.layers);
  if (lane == 0) send_label(call, out);
}

template <bool Sums>
PEERLOOM_INLINE void receive_packets(Call& call, const Side& in, u32 lane) {
  if (lane == 0 && from_last() == 0) call.receive_word(in, 0);
  receive_stretch<Sums>(call, Walker(call.strand_of(in)), stretch_of(in, lane), in.own_port + in.offset,
                        in.peer, in.layers.sum);
}

}  // namespace peerloom::detail::halo
