#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/names.hpp"
#include "plan/plan.hpp"

namespace peerloom::plan {

struct Finding {
  enum class Kind : std::uint8_t { malformed, bounds, deadlock, unbalanced, race, wrong_result };

  Kind kind = Kind::malformed;
  std::string message;
};

struct Report {
  /// The first few, from the first check that has any: later checks rely on earlier ones.
  std::vector<Finding> findings{};

  // The rest is meaningful only for a sound plan.

  /// Every reduction starts from rank 0's value and takes in one rank after another.
  bool rank_order = true;
  /// The most reduce steps that any element passes through.
  int roundings = 0;
  /// For each rank, how many chunks go from it to other ranks, pushed or pulled.
  std::vector<int> chunks_sent{};

  bool sound() const { return findings.empty(); }
};

/// Proves that a plan ends and gives its collective's result: in every interleaving, for any number of
/// rounds, in place and out of place, and however its workers are folded. Takes any plan, however broken.
Report verify(const Plan& plan);

}  // namespace peerloom::plan

template <>
struct peerloom::Names<peerloom::plan::Finding::Kind> {
  static constexpr auto all = std::to_array<std::string_view>(
      {"malformed", "bounds", "deadlock", "unbalanced", "race", "wrong_result"});
};
