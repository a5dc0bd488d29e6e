#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/collective.hpp"
#include "peerloom/chunk.hpp"

/// A plan is what runs: for each rank, steps with explicit synchronisation. It is plain data, and holds
/// neither a message size, an element type nor a reduction operation.
///
/// What every executor provides, and so all that the verifier assumes:
///
///  - A worker runs its steps in order, and each step's accesses come before those of the next.
///  - A rank's caller may use its input and output up to the moment that the rank enters the call, and
///    from the moment that all of the rank's workers have finished.
///  - A step that touches a peer's input or output first waits until that peer has entered the call.
///  - Scratch, packets and flags belong to one call. They hold nothing when it starts, and may be used
///    before their owner has entered it and after their owner has left.
///  - In a call in place, a copy from a chunk to the same memory writes nothing.
namespace peerloom::plan {

using peerloom::Chunk;
using peerloom::Modes;
using Buffer = Chunk::Buffer;

/// A counter at the waiting rank. One signal step sets it, and one wait step reads it.
struct Flag {
  /// The rank at the other end, which may be the step's own.
  int peer = 0;
  /// Its number among the waiting rank's flags.
  int index = 0;

  auto operator<=>(const Flag&) const = default;
};

struct Step {
  enum class Kind : std::uint8_t {
    /// Writes the one source to every destination.
    copy,
    /// Combines the sources from left to right, rounds once, and writes to every destination.
    /// A destination may be one of the sources.
    reduce,
    /// Sets each flag, and publishes all that came before.
    signal,
    /// Waits for each flag.
    wait,
  };

  Kind kind = Kind::copy;
  int worker = 0;
  /// How many iterations this step lags in a pipeline; see `Plan::depth`.
  int stage = 0;

  std::vector<Chunk> sources{};
  std::vector<Chunk> destinations{};
  /// A copy or reduce moves as many elements as this input chunk has.
  Chunk extent{};
  /// This reduce yields the combination of all ranks, so an average divides here.
  bool completes = false;

  std::vector<Flag> flags{};
  /// A signal of round k is for the wait of round k + distance, and both steps state it. The signal is
  /// left out of the last `distance` rounds and the wait out of the first, so counters stay balanced.
  int distance = 0;

  bool operator==(const Step&) const = default;
};

/// A collective that a plan defines for itself. It has no average, so `Step::completes` means nothing in it.
struct CustomCollective {
  std::string name{};
  int input_blocks = 1;
  int output_blocks = 1;
  /// By rank and output chunk: the index of the rank's input chunk that is the same memory in a call in
  /// place, if any. Empty if the collective has no call in place.
  std::vector<std::vector<std::optional<int>>> in_place{};
  /// By rank and output chunk: the input chunks that it must hold, combined, in any order. An empty list
  /// requires nothing of that chunk. A plan with no rows at all states no result, and gets every other check.
  std::vector<std::vector<std::vector<Chunk>>> result{};

  bool operator==(const CustomCollective&) const = default;
};

/// An executor cuts long chunks into pieces and runs the plan once per piece: side by side in *replicas*
/// that share nothing, and one after another in *rounds*.
struct Plan {
  std::string name;
  Collective collective = Collective::all_reduce;
  int split = 1;
  /// Per rank: how many of each there are.
  int workers = 1;
  int scratch_chunks = 0;
  int packet_chunks = 0;
  int flags = 0;
  /// Round k uses copy k % depth of the scratch. In iteration t = 0, 1, ... a worker goes through its
  /// steps, and runs each for round t - stage if there is such a round. A plan with packets runs one
  /// round a call, and a longer message takes several calls.
  int depth = 1;
  /// Each rank's steps, in an order in which a single worker can run them all. So workers can be merged
  /// in any way with no deadlock.
  std::vector<std::vector<Step>> steps;
  /// Each rank's host, from 0 to ranks - 1. Empty if all are on one.
  std::vector<int> hosts{};
  /// Takes the place of `collective`. The functions of "plan/collective.hpp" answer for both kinds.
  std::optional<CustomCollective> custom{};
  Modes modes = Modes::both;
  /// Of a collective that has one. The other ranks lack an input or an output; see "base/collective.hpp".
  int root = 0;
  /// Wishes for a device, which an executor grants as far as it has room, and on which no proof depends:
  /// threads for each worker, and how many replicas run side by side. 0 leaves the choice to the executor.
  int threads = 0;
  int replicas = 0;
  /// A wish too, on any backend: the longest piece that goes through scratch.
  int piece_bytes = 0;

  int ranks() const { return static_cast<int>(steps.size()); }
  bool operator==(const Plan&) const = default;
};

inline bool moves_data(const Step& step) {
  return step.kind == Step::Kind::copy || step.kind == Step::Kind::reduce;
}

inline bool is_callers(Buffer buffer) { return buffer == Buffer::input || buffer == Buffer::output; }

}  // namespace peerloom::plan
