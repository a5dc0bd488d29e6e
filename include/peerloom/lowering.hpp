#pragma once

#include <cstdint>

namespace peerloom {

/// How a rank learns that a peer's data is there.
enum class Protocol : std::uint8_t {
  signals,
  /// Every scratch value that crosses ranks is pushed into a packet chunk at its reader. The program may
  /// not touch a peer's input or output.
  packets,
};

/// How a program becomes a plan. None of these changes its result.
struct LoweringOptions {
  Protocol protocol = Protocol::signals;
  /// Overlaps rounds, so that every wait is for a signal of an earlier iteration. Needs signals.
  bool pipelined = false;
  /// For each rank.
  int workers = 1;
  /// How many rounds can be under way at once, each in its own copy of the scratch. 0 leaves the choice to
  /// lowering. Needs signals.
  int depth = 0;
  /// Lets scratch chunks share memory wherever the order that the program needs anyway allows it.
  bool reuse_scratch = false;
  /// For each worker on a device, up to 1,024. 0 leaves the choice to the backend, and so does one that it
  /// cannot grant.
  int threads = 0;
  /// How many copies of the plan take pieces of a long message side by side, as far as the device has room,
  /// up to 1,024. 0 leaves the choice to the backend.
  int replicas = 0;
  /// The most bytes of a chunk that go through scratch in one round, as far as there is room, up to 1 GiB.
  /// 0 leaves the choice to the backend.
  int piece_bytes = 0;
};

}  // namespace peerloom
