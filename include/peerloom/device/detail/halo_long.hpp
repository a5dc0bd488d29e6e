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
      fence();  // With the load in `await_header`: earlier kernels wrote the face.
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
    if (i == label_words && word != 0) load_acquire(call.own(in).headers[in.operand] + 2 * i);
  }
  const bool offered = call.join() && in.path != Side::network;
  return {offered ? reinterpret_cast<char*>(theirs->address) : nullptr, &theirs->face};
}

/// One slot's worth of a face.
struct Chunk {
  const Side& side;
  u32 position;
  bool is_due;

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

/// Tells the peers of a chunk that has been packed, and of a slot that has been emptied. It follows a
/// barrier, so it covers the whole block's accesses.
PEERLOOM_INLINE void announce(Call& call, const Chunk sent, char* packed, const Chunk taken) {
  const auto is_near = [](const Chunk& chunk) { return chunk.is_due && chunk.side.path != Side::network; };
  if (is_near(sent) || is_near(taken)) fence();  // With the loads in `await_flag`.
  const auto tell = [&](const Chunk& chunk, u64* flags, char* data) {
    if (is_near(chunk)) return store_relaxed(flags + chunk.slot(), chunk.flag(call));
    call.given_up |=
        !post(call.launch.self, data != nullptr ? chunk.in(call.peers(chunk.side)) : nullptr, data,
              data != nullptr ? chunk.end() - chunk.begin() : 0, flags + chunk.slot(), chunk.flag(call));
  };
  if (sent.is_due) tell(sent, call.peers(sent.side).filled, packed);
  if (taken.is_due) tell(taken, call.peers(taken.side).freed, nullptr);
}

/// Sends one chunk and receives an earlier one, with one fence for both: it takes as long as either copy.
template <bool Sums>
PEERLOOM_INLINE void trade(Call& call, const Chunk sent, Chunk taken) {
  const Side& out = sent.side;
  const Side& in = taken.side;
  if (sent.is_due && sent.number() >= out.slot_count && from_last() == 0)
    call.await_flag(out.peer, &call.own(out).freed[sent.slot()], sent.flag(call) - out.slot_count);
  if (taken.is_due && thread_index() == 0)
    call.await_flag(in.peer, &call.own(in).filled[taken.slot()], taken.flag(call));
  if (!call.join()) return;
  char* packed = nullptr;
  if (sent.is_due) {
    packed = out.path == Side::network ? call.launch.outboxes + block_index() * call.launch.outbox_bytes
                                       : sent.in(call.peers(out));
    move_face<Sums>({packed - sent.begin(), nullptr}, call.strand_of(out), sent.begin(), sent.end(),
                    out.layers);
  }
  if (taken.is_due) {
    move_face<Sums>(call.strand_of(in), {taken.in(call.own(in)) - taken.begin(), nullptr}, taken.begin(),
                    taken.end(), in.layers);
  }
  // Only a credit that is awaited is given, so none is under way when the call has ended.
  taken.is_due = taken.is_due && taken.number() + in.slot_count < in.link_chunks;
  block_barrier();
  if (from_last() == 0) announce(call, sent, packed, taken);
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
    trade<Sums>(call, {out, i, true}, {out, 0, false});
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
    const Chunk sent{out, time, time < out.chunks && out.first_chunk + time >= out.slot_count};
    const Chunk taken{in, time - lag, time >= lag && time - lag < due};
    if (sent.is_due || taken.is_due) trade<Sums>(call, sent, taken);
  }
  return call.given_up;
}

}  // namespace peerloom::detail::halo
