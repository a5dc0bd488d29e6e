#pragma once

// What the host and the halo kernels must agree on.

#include "peerloom/device/detail/layout.hpp"

namespace peerloom::detail::halo {

using i64 = long long;

inline constexpr u32 most_tensors = 16;
inline constexpr u32 label_words = 8;

/// A box of a tensor, as a row of bytes. Its innermost axis counts bytes that lie together.
struct Face {
  static constexpr u32 most_axes = 7;

  /// In bytes, from the tensor's first element.
  i64 start;
  u32 axes;
  /// The largest power of two, up to 16, that divides the start, each run of bytes, and the strides.
  u32 alignment;
  u64 extents[most_axes];
  i64 strides[most_axes];
};

/// What a sender says of a face, a packet for each word. Only a long face within a host needs more than the
/// label.
struct Header {
  /// The first word must be what the receiver expects. The rest words the error if it is not.
  u64 label[label_words];
  /// Where the receiver reaches the tensor if it is to fetch the face for itself, or 0. In a step it is the
  /// distance from where this rank does.
  u64 address;
  Face face;
};

/// A rank's memory for one of its links in one call, which the peer writes. Packets and slots follow it.
struct alignas(128) Port {
  static constexpr u32 most_slots = 128;

  u64 headers[most_tensors][64];
  /// Each holds the call's number above that of a chunk. `freed` is of the peer's slots.
  u64 filled[most_slots];
  u64 freed[most_slots];
  /// How many bytes of a face that was on offer the peer is done with.
  u64 fetched[most_tensors];
};

/// How elements are added. Integers wrap, so their sign makes no difference.
enum class Sum : u32 { float64, float32, float16, bfloat16, float8_e4m3, float8_e5m2, bits8, bits32, bits64 };

/// What the adjoint sums: `count` layers of the sender's halo, `bytes` each, and then those and the edge.
struct Layers {
  u64 bytes;
  u64 count;
  Sum sum;
};

/// One face that a step reads or writes.
struct Side {
  /// Those past `packets` have a whole header.
  enum Path : u32 { none, local, packets, slots, offer, network };

  Header header;
  u64 bytes;
  /// What each of the step's lanes has of them, unless they go through slots.
  u64 stretch;
  Layers layers;
  /// In the first of the two halves that calls alternate between.
  char* own_port;
  char* peers_port;
  /// Of its packets or of the first slot, from the port.
  u32 offset;
  u32 slot_bytes;
  u32 slot_count;
  /// A chunk is a slot's worth. The other two count those that the link carries this way in the call.
  u32 chunks;
  u32 first_chunk;
  u32 link_chunks;
  Path path;
  int peer;
  u32 tensor;
  /// Which of the port's headers.
  u32 operand;
};

/// As `plan::halo::Step`. It is shared among `lanes` blocks, counted round from `first_block`.
struct alignas(16) Step {
  Side out;
  Side in;
  u32 first_block;
  u32 lanes;
  u32 follows_all;
  /// It has something that is not packets.
  u32 is_long;
};

/// One lane's bytes of a short face that has three axes at most.
struct alignas(16) Slice {
  /// As in `Face`. The first axis has `run` bytes, and the second `rows` of those, or 0 if it is the last.
  i64 start;
  i64 strides[2];
  u32 run;
  u32 rows;
  u32 alignment;
  u32 begin;
  u32 end;
  u32 tensor;
  /// Where the face's packets go or come, in the first half. Null if it stays within the rank.
  char* packets;
  int peer;
  /// For the one lane that sees to the label, the step's position plus one.
  u32 labels;
};

/// A lane of a step, in a form that takes a block one trip to memory and few instructions.
struct Task {
  Slice out;
  Slice in;
  /// Where the first word of the peer's label comes, in the first half, and what it must be.
  char* header;
  u64 label;
};

/// Byte offsets in a rank's memory for one `Halo`.
namespace memory {

/// One word per block, as `arena::counters`.
inline constexpr u64 counters = 0;
/// One word per half: how often blocks have arrived where they wait for each other.
inline constexpr u64 arrivals = 8ULL * most_blocks;
inline constexpr u64 halves = arrivals + 256;

}  // namespace memory

struct Launch {
  Identity self;
  /// The words that describe the call, less its peer, which goes at `peer_shift` in the second.
  u64 call[2];
  static constexpr int peer_shift = 32;

  const Step* steps;
  /// For the kernel that runs these in place of the steps.
  const Task* tasks;
  char* memory;
  u64 half_bytes;
  /// Where blocks pack what goes to another host, `outbox_bytes` for each.
  char* outboxes;
  u32 outbox_bytes;
  u32 step_count;
  u32 task_count;
  /// The most blocks that any launch of this halo has.
  u32 counters;
  bool starts;
  bool finishes;
  bool offers;
  char* tensors[most_tensors];
};

}  // namespace peerloom::detail::halo
