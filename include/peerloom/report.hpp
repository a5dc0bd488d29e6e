#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace peerloom {

/// One thing that is wrong with a plan.
struct Finding {
  enum class Kind : std::uint8_t { malformed, bounds, deadlock, unbalanced, race, wrong_result };

  /// A step of the plan.
  struct Place {
    int rank = 0;
    int worker = 0;
    /// Its number among the rank's steps, as in the listing.
    int step = 0;

    bool operator==(const Place&) const = default;
  };

  Kind kind = Kind::malformed;
  std::string message;
  /// The steps that the message speaks of, in its order. In a `malformed` or `bounds` finding, the worker
  /// may be one that does not exist.
  std::vector<Place> places{};
};

/// What the verifier found: a plan's faults, or else its costs.
struct Report {
  /// Data that leaves a rank, pushed or pulled.
  struct Traffic {
    /// From all ranks together.
    std::int64_t chunks = 0;
    /// The same, as a multiple of the message: the longer of one rank's input and output.
    double messages = 0;
  };

  /// The first few, from the first check that has any: later checks rely on earlier ones.
  std::vector<Finding> findings{};

  // The rest is meaningful only for a sound plan.

  /// Every reduction starts from rank 0's value and takes in one rank after another. False for a plan that
  /// states no result.
  bool rank_order = true;
  /// The most reduce steps that any element passes through.
  int roundings = 0;
  /// For each rank, how many chunks go from it to other ranks, pushed or pulled.
  std::vector<int> chunks_sent{};
  Traffic between_ranks{};
  /// The part of `between_ranks` that goes to another host.
  Traffic between_hosts{};
  /// The most signals and packets in a round that follow one another, each sent after the last was awaited.
  int longest_wait_chain = 0;

  bool sound() const { return findings.empty(); }
};

}  // namespace peerloom
