#pragma once

// Reading and writing the faces of strided tensors. `Sums` is for the adjoint, which sums a face's layers,
// clears what it has read, and adds where it would store.

#include "peerloom/device/detail/halo_layout.hpp"
#include "peerloom/device/detail/packet.hpp"

namespace peerloom::detail::halo {

/// A row of bytes: a face of the tensor at `base`, or with no face plain memory. With neither, zeros.
struct Strand {
  char* base;
  const Face* face;
};

PEERLOOM_INLINE u32 lowest_bit(u32 bits) { return bits & (0U - bits); }

/// Finds the bytes of a strand.
class Walker {
 public:
  PEERLOOM_INLINE explicit Walker(Strand strand)
      : first_(strand.face != nullptr ? strand.base + strand.face->start : strand.base),
        face_(strand.face),
        last_axis_(strand.face != nullptr ? strand.face->axes - 1 : 0) {}

  /// The longest access, up to 16 bytes, that is aligned all over the strand.
  PEERLOOM_INLINE u32 unit() const {
    return lowest_bit(low_bits(first_) | (face_ != nullptr ? face_->alignment : 16));
  }

  PEERLOOM_INLINE bool is_contiguous() const { return last_axis_ == 0; }

  /// `unit` is the length of the access. Where it is a constant, runs of that length take no division.
  /// `Offset` can count all bytes of the face.
  template <class Offset>
  PEERLOOM_INLINE char* at(Offset offset, u32 unit = 0) const {
    if (last_axis_ == 0) return first_ + offset;
    u32 axis = 0;
    if (unit != 0 && face_->extents[0] == unit) {
      offset /= unit;
      axis = 1;
    }
    char* place = first_;
#pragma unroll 1
    for (; axis < last_axis_; ++axis) {
      const auto extent = static_cast<Offset>(face_->extents[axis]);
      const Offset rest = offset / extent;
      place += static_cast<i64>(offset - rest * extent) * face_->strides[axis];
      offset = rest;
    }
    return place + static_cast<i64>(offset) * face_->strides[last_axis_];
  }

 private:
  char* first_;
  const Face* face_;
  u32 last_axis_;
};

PEERLOOM_INLINE Vector load_unit(const char* at, u32 unit) {
  if (unit == 16) return load<Vector>(at);
  if (unit == 8) return {load<u64>(at), 0};
  if (unit == 4) return {load<u32>(at), 0};
  return {unit == 2 ? u64{load<unsigned short>(at)} : u64{load<unsigned char>(at)}, 0};
}

PEERLOOM_INLINE void store_unit(char* at, u32 unit, Vector value) {
  if (unit == 16) return store(at, value);
  if (unit == 8) return store(at, value.low);
  if (unit == 4) return store(at, static_cast<u32>(value.low));
  if (unit == 2) return store(at, static_cast<unsigned short>(value.low));
  store(at, static_cast<unsigned char>(value.low));
}

template <class Element>
PEERLOOM_INLINE u64 sum_as(u64 a, u64 b) {
  Accumulator<Action<Element, Op::sum>, u64> total;
  total.take(a, true);
  total.take(b, false);
  return total.result();
}

/// The sums of the elements in two words. The type is an argument, so that one kernel serves all.
PEERLOOM_COLD u64 sum_words(u64 a, u64 b, Sum sum) {
  switch (sum) {
    case Sum::float64: return sum_as<float64>(a, b);
    case Sum::float32: return sum_as<float32>(a, b);
    case Sum::float16: return sum_as<float16>(a, b);
    case Sum::bfloat16: return sum_as<bfloat16>(a, b);
    case Sum::float8_e4m3: return sum_as<float8_e4m3>(a, b);
    case Sum::float8_e5m2: return sum_as<float8_e5m2>(a, b);
    case Sum::bits8: return sum_as<uint8>(a, b);
    case Sum::bits32: return sum_as<uint32>(a, b);
    case Sum::bits64: break;
  }
  return a + b;
}

PEERLOOM_INLINE Vector sum_units(Vector a, Vector b, u32 unit, Sum sum) {
  return {sum_words(a.low, b.low, sum), unit == 16 ? sum_words(a.high, b.high, sum) : 0};
}

/// Reads the sum of a halo's layers at one offset, and clears them.
PEERLOOM_INLINE Vector drain(const Walker& halo, u64 offset, u32 unit, const Layers& layers) {
  Vector total{};
#pragma unroll 1
  for (u64 layer = 0; layer < layers.count; ++layer) {
    char* const at = halo.at(offset + layer * layers.bytes);
    const Vector value = load_unit(at, unit);
    store_unit(at, unit, {0, 0});
    total = layer == 0 ? value : sum_units(total, value, unit, layers.sum);
  }
  return total;
}

PEERLOOM_INLINE void add_unit(char* at, u32 unit, Vector value, Sum sum) {
  store_unit(at, unit, sum_units(load_unit(at, unit), value, unit, sum));
}

/// `Depth` accesses a thread, with their loads ahead of any store. `Unit` is their length, or 0 for `unit`.
template <u32 Unit, int Depth>
PEERLOOM_INLINE void copy_units(const Walker& to, const Walker& from, u64 begin, u64 end, u32 unit) {
  const u32 stride = thread_count() * unit;
#pragma unroll 1
  for (u64 offset = begin + thread_index() * unit; offset < end; offset += Depth * stride) {
    Vector values[Depth];
#pragma unroll
    for (int k = 0; k < Depth; ++k) {
      if (offset + k * stride < end) values[k] = load_unit(from.at(offset + k * stride, Unit), unit);
    }
#pragma unroll
    for (int k = 0; k < Depth; ++k) {
      if (offset + k * stride < end) store_unit(to.at(offset + k * stride, Unit), unit, values[k]);
    }
  }
}

/// Copies between contiguous strands in whole vectors, of which a slot's side alone should stay in the cache.
PEERLOOM_COLD void copy_vectors(char* to, char* from, u64 bytes, bool to_slot, bool from_slot) {
  // A move counts bytes in 32 bits.
  constexpr u64 piece = 1 << 30;
#pragma unroll 1
  for (u64 offset = 0; offset < bytes; offset += piece) {
    Move<1, 1> move{{{from + offset}},
                    {{to + offset}},
                    static_cast<u32>(bytes - offset < piece ? bytes - offset : piece)};
    move.from[0].passes = to_slot;
    move.to[0].passes = from_slot;
    move_range<Action<uint32, Op::copy>, Vector>(move, 0, move.bytes, {thread_index(), thread_count()});
  }
}

/// Moves the bytes from `begin`, a multiple of 16, to `end`, with the whole block.
template <bool Sums>
PEERLOOM_COLD void move_face(Strand to, Strand from, u64 begin, u64 end, const Layers& layers) {
  const Walker target(to);
  const Walker source(from);
  const u32 unit = target.unit() < source.unit() ? target.unit() : source.unit();
  if (!Sums && from.base != nullptr) {
    if (!lone_thread && unit == 16 && target.is_contiguous() && source.is_contiguous())
      return copy_vectors(target.at(begin), source.at(begin), end - begin, to.face == nullptr,
                          from.face == nullptr);
    if (unit == 16) return copy_units < 16, lone_thread ? 1 : 4 > (target, source, begin, end, 16);
    return copy_units < 0, lone_thread ? 1 : 4 > (target, source, begin, end, unit);
  }
#pragma unroll 1
  for (u64 offset = begin + thread_index() * unit; offset < end; offset += thread_count() * unit) {
    char* const at = target.at(offset);
    if (!Sums || from.base == nullptr) {
      store_unit(at, unit, {0, 0});
      continue;
    }
    const Vector value =
        from.face != nullptr ? drain(source, offset, unit, layers) : load_unit(source.at(offset), unit);
    if (to.face != nullptr) {
      add_unit(at, unit, value, layers.sum);
    } else {
      store_unit(at, unit, value);
    }
  }
}

/// A whole packet's worth in accesses of one length, with all loads under way together.
template <class Bits, class AnyWalker>
PEERLOOM_INLINE u64 gather_whole(const AnyWalker& face, u32 offset) {
  constexpr u32 count = packet_payload / sizeof(Bits);
  Bits parts[count];
#pragma unroll
  for (u32 i = 0; i < count; ++i)
    parts[i] = load<Bits>(face.at(offset + i * u32{sizeof(Bits)}, sizeof(Bits)));
  u64 payload = 0;
#pragma unroll
  for (u32 i = 0; i < count; ++i) payload |= u64{parts[i]} << 8 * sizeof(Bits) * i;
  return payload;
}

/// A packet's worth of a face, of which `left` bytes remain.
template <bool Sums, class AnyWalker>
PEERLOOM_INLINE u64 gather(const AnyWalker& face, u32 offset, u32 left, const Layers& layers) {
  const u32 unit = face.unit() < packet_payload ? face.unit() : packet_payload;
  if constexpr (!Sums && !lone_thread) {
    if (unit == 8) return gather_whole<u64>(face, offset);
    if (unit == 4 && left >= packet_payload) return gather_whole<u32>(face, offset);
    if (unit == 2 && left >= packet_payload) return gather_whole<unsigned short>(face, offset);
  }
  u64 payload = 0;
#pragma unroll 1
  for (u32 i = 0; i < packet_payload && i < left; i += unit) {
    if constexpr (Sums) {
      payload |= drain(face, offset + i, unit, layers).low << 8 * i;
    } else {
      payload |= load_unit(face.at(offset + i), unit).low << 8 * i;
    }
  }
  return payload;
}

template <class Bits, class AnyWalker>
PEERLOOM_INLINE void scatter_as(const AnyWalker& face, char* first, u32 offset, u32 left, u64 payload) {
  store(first, static_cast<Bits>(payload));
#pragma unroll 1
  for (u32 i = sizeof(Bits); i < packet_payload && i < left; i += sizeof(Bits))
    store(face.at(offset + i, sizeof(Bits)), static_cast<Bits>(payload >> 8 * i));
}

/// `first` is where `offset` is, which can be worked out before the payload has come.
template <bool Sums, class AnyWalker>
PEERLOOM_INLINE void scatter(const AnyWalker& face, char* first, u32 offset, u32 left, u64 payload, Sum sum) {
  const u32 unit = face.unit() < packet_payload ? face.unit() : packet_payload;
  if constexpr (Sums) {
#pragma unroll 1
    for (u32 i = 0; i < packet_payload && i < left; i += unit)
      add_unit(face.at(offset + i), unit, {payload >> 8 * i, 0}, sum);
  } else {
    if (unit == 8) return store(first, payload);
    if (unit == 4) return scatter_as<u32>(face, first, offset, left, payload);
    if (unit == 2) return scatter_as<unsigned short>(face, first, offset, left, payload);
    scatter_as<unsigned char>(face, first, offset, left, payload);
  }
}

}  // namespace peerloom::detail::halo
