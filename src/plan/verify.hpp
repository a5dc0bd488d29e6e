#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/names.hpp"
#include "plan/plan.hpp"

namespace peerloom::plan {

/// A step of a plan.
struct Location {
  int rank = 0;
  int worker = 0;
  /// Its position in `Plan::steps[rank]`.
  int step = 0;

  bool operator==(const Location&) const = default;
};

struct Finding {
  enum class Kind : std::uint8_t { malformed, bounds, deadlock, unbalanced, race, wrong_result };

  Kind kind = Kind::malformed;
  std::string message;
  /// The steps that the message speaks of, in its order. In a `malformed` or `bounds` finding, the worker
  /// may be one that does not exist.
  std::vector<Location> places{};
};

/// Data that leaves a rank, pushed or pulled.
struct Traffic {
  /// From all ranks together.
  std::int64_t chunks = 0;
  /// The same, as a multiple of the message: the longer of one rank's input and output.
  double messages = 0;
};

struct Report {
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

/// Proves that a plan ends and gives its collective's result: in every interleaving, for any number of
/// rounds, in each of its modes, and however its workers are folded. Takes any plan, however broken.
Report verify(const Plan& plan);

}  // namespace peerloom::plan

template <>
struct peerloom::Names<peerloom::plan::Finding::Kind> {
  static constexpr auto all = std::to_array<std::string_view>(
      {"malformed", "bounds", "deadlock", "unbalanced", "race", "wrong_result"});
};

template <>
struct peerloom::Names<peerloom::plan::Modes> {
  static constexpr auto all = std::to_array<std::string_view>({"both", "in_place", "out_of_place"});
};
