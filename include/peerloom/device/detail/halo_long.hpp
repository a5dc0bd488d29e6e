#pragma once

// Faces that do not go as packets: in chunks through the receiver's slots, or fetched from symmetric memory,
// or copied within the rank. All is for a whole block.

#include "peerloom/device/detail/halo_call.hpp"

namespace peerloom::detail::halo {

inline constexpr u32 header_words = sizeof(Header) / sizeof(u64);

/// Has the host put bytes on another, and then set a word there. With no bytes it only sets the word.
PEERLOOM_COLD bool post(const Identity& self, char* to, char* from, u64 bytes, u64* word, u64 value) {
  Errand errand = setting(word, value);
  errand.to = to;
  errand.from = from;
  errand.bytes = bytes;
  return hand_over(self, errand);
}

PEERLOOM_COLD bool post_label(const Call call, const Side& out) {
  Errand errand{};
  errand.to = reinterpret_cast<char*>(call.peers(out).headers[out.operand]);
  errand.bytes = label_words * sizeof(Vector);
#pragma unroll 1
  for (u32 i = 0; i < label_words; ++i) {
    errand.payload[2 * i] = pack(out.header.label[i], call.number).low;
    errand.payload[2 * i + 1] = pack(out.header.label[i], call.number).high;
  }
  return hand_over(call.launch.self, errand);
}

PEERLOOM_INLINE void send_header(Call& call, const Side& out) {
  if (out.path == Side::network) {
    if (from_last() == 0 && !call.given_up) call.given_up = !post_label(call, out);
    return;
  }
#pragma unroll 1
  for (u32 i = from_last(); i < header_words; i += thread_count()) {
    u64 word;
    copy_bits(&word, reinterpret_cast<const u64*>(&out.header) + i);
    if (i == label_words && out.path == Side::offer) {
      word += reinterpret_cast<u64>(call.launch.tensors[out.tensor]);
      fence();  // With that in `await_header`: earlier kernels wrote the face.
    }
    call.send_word(out, i, word);
  }
}

/// Returns the peer's face if that is to be fetched.
PEERLOOM_INLINE Strand await_header(Call& call, const Side& in) {
  Header* const theirs = block_storage<Header, 1>();
  block_barrier();
#pragma unroll 1
  for (u32 i = from_last(); i < (in.path == Side::network ? 1 : header_words); i += thread_count()) {
    const u64 word = call.receive_word(in, i);
    copy_bits(reinterpret_cast<u64*>(theirs) + i, &word);
    if (i == label_words && word != 0) fence();
  }
  const bool offered = call.join() && in.path != Side::network;
  return {offered ? reinterpret_cast<char*>(theirs->address) : nullptr, &theirs->face};
}

/// One slot's worth of a face.
struct Chunk {
  const Side& side;
  u32 position;

  /// Among all that the link carries this way in the call.
  PEERLOOM_INLINE u32 number() const { return side.first_chunk + position; }
  PEERLOOM_INLINE u32 slot() const { return number() % side.slot_count; }
  PEERLOOM_INLINE u64 flag(const Call& call) const { return u64{call.number} << 32 | number(); }
  PEERLOOM_INLINE char* in(Port& port) const {
    return reinterpret_cast<char*>(&port) + side.offset + slot() * side.slot_bytes;
  }
  PEERLOOM_INLINE u64 begin() const { return u64{position} * side.slot_bytes; }
  PEERLOOM_INLINE u64 end() const {
    return begin() + side.slot_bytes < side.bytes ? begin() + side.slot_bytes : side.bytes;
  }
};

// The releases below follow a barrier, so they cover the whole block's accesses. They pair with `await_flag`.

template <bool Sums>
PEERLOOM_INLINE void send_chunk(Call& call, const Chunk chunk) {
  const Side& out = chunk.side;
  if (chunk.number() >= out.slot_count && from_last() == 0)
    call.await_flag(out.peer, &call.own(out).freed[chunk.slot()], chunk.flag(call) - out.slot_count);
  if (!call.join()) return;
  const bool far = out.path == Side::network;
  char* const packed =
      far ? call.launch.outboxes + block_index() * call.launch.outbox_bytes : chunk.in(call.peers(out));
  move_face<Sums>({packed - chunk.begin(), nullptr}, call.strand_of(out), chunk.begin(), chunk.end(),
                  out.layers);
  block_barrier();
  if (from_last() != 0) return;
  u64* const filled = &call.peers(out).filled[chunk.slot()];
  if (!far) return store_release(filled, chunk.flag(call));
  call.given_up = !post(call.launch.self, chunk.in(call.peers(out)), packed, chunk.end() - chunk.begin(),
                        filled, chunk.flag(call));
}

template <bool Sums>
PEERLOOM_INLINE void receive_chunk(Call& call, const Chunk chunk) {
  const Side& in = chunk.side;
  if (from_last() == 0) call.await_flag(in.peer, &call.own(in).filled[chunk.slot()], chunk.flag(call));
  if (!call.join()) return;
  move_face<Sums>(call.strand_of(in), {chunk.in(call.own(in)) - chunk.begin(), nullptr}, chunk.begin(),
                  chunk.end(), in.layers);
  // Only a credit that is awaited is given, so none is under way when the call has ended.
  if (chunk.number() + in.slot_count >= in.link_chunks) return;
  block_barrier();
  if (from_last() != 0) return;
  u64* const freed = &call.peers(in).freed[chunk.slot()];
  if (in.path != Side::network) return store_release(freed, chunk.flag(call));
  call.given_up = !post(call.launch.self, nullptr, nullptr, 0, freed, chunk.flag(call));
}

/// Moves this lane's stretch of the face, and returns its length.
template <bool Sums>
PEERLOOM_INLINE u64 move_stretch(const Call& call, const Side& in, Strand from, u32 lane) {
  const u64 begin = lane * in.stretch;
  if (begin >= in.bytes) return 0;
  const u64 end = in.bytes - begin < in.stretch ? in.bytes : begin + in.stretch;
  move_face<Sums>(call.strand_of(in), from, begin, end, in.layers);
  return end - begin;
}

// These two return whether the thread has given up.

/// Sends what needs no slot to be freed.
template <bool Sums>
PEERLOOM_COLD bool begin_long(Call call, const Step& step, u32 lane) {
  const Side& out = step.out;
  if (lane == 0) send_header(call, out);
#pragma unroll 1
  for (u32 i = lane; i < out.chunks && out.first_chunk + i < out.slot_count; i += step.lanes)
    send_chunk<Sums>(call, {out, i});
  return call.given_up;
}

template <bool Sums>
PEERLOOM_COLD bool complete_long(Call call, const Step& step, u32 lane) {
  const Side& in = step.in;
  const Side& out = step.out;
  u32 due = in.chunks;
  if (in.path == Side::local) {
    move_stretch<Sums>(call, in, out.path == Side::local ? call.strand_of(out) : Strand{nullptr, nullptr},
                       lane);
    return call.given_up;
  }
  if (in.path > Side::packets) {
    if (const Strand offered = await_header(call, in); offered.base != nullptr) {
      const u64 bytes = move_stretch<Sums>(call, in, offered, lane);
      block_barrier();
      if (bytes != 0 && from_last() == 0) add_release(&call.peers(in).fetched[in.operand], bytes);
      due = 0;
    }
  }
  // Chunk i is sent at time i, and received half a round of the slots later, which is in time to free its
  // slot.
  const u32 lag = due != 0 ? in.slot_count / 2 : 0;
#pragma unroll 1
  for (u32 time = lane; time < out.chunks || time < due + lag; time += step.lanes) {
    if (time < out.chunks && out.first_chunk + time >= out.slot_count) send_chunk<Sums>(call, {out, time});
    if (time >= lag && time - lag < due) receive_chunk<Sums>(call, {in, time - lag});
  }
  return call.given_up;
}

}  // namespace peerloom::detail::halo
