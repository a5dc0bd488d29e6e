#pragma once

#include <cstdint>
#include <vector>

#include "group/call.hpp"
#include "plan/plan.hpp"

namespace peerloom::execute::cpu {

inline std::size_t index_of(int rank) { return static_cast<std::size_t>(rank); }

struct Operand {
  plan::Buffer buffer = plan::Buffer::input;
  int rank = 0;
  /// For input and output, the block and the part of it. Otherwise 0 and the chunk.
  std::uint32_t block = 0;
  std::uint32_t index = 0;
  /// In a pre-multiplied sum: the rank whose factor applies, or the number of ranks for none.
  int origin = 0;
};

struct Instruction {
  enum class Kind : std::uint8_t {
    copy,
    reduce,
    signal,
    wait,
    /// Waits for the headers of the flags' peers.
    hear,
    /// These three go to other hosts. A put then sets its flag, if it has one.
    put,
    get,
    far_signal,
  };

  Kind kind = Kind::copy;
  bool completes = false;
  /// Of a put; see `Crossing`.
  bool confirmed = false;
  std::uint32_t stage = 0;
  std::uint32_t distance = 0;
  /// The input chunk whose length a copy or reduce has.
  Operand extent{};
  std::vector<Operand> sources{};
  std::vector<Operand> destinations{};
  /// The destinations that are packets, which are not in the list above.
  std::vector<Operand> packets{};
  std::vector<plan::Flag> flags{};
  /// A bit for each destination that is an output which no step reads, and so may be written past the caches.
  std::uint64_t final_outputs = 0;
};

/// One rank's share of a plan as a flat list, with all workers folded into one.
struct Listing {
  /// A pre-multiplied sum and a call with a count per rank hear from all peers before their first step, so
  /// their listings leave the headers out.
  Listing(const plan::Plan& plan, int rank, group::Call::Kind kind);

  /// The peers that get a header: those that touch this rank's buffers, and those that the plan alone
  /// would never let hear from it, even through other ranks.
  std::vector<int> greeted;
  std::vector<Instruction> instructions;
  /// The peers of the second kind, seen from here. Their headers are awaited last.
  std::vector<int> unheard;
  std::uint32_t last_stage = 0;
};

}  // namespace peerloom::execute::cpu
