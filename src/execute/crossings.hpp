#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.hpp"

namespace peerloom::execute {

/// What a step asks of the network.
struct Crossing {
  enum class Kind : std::uint8_t { none, put, get, signal };

  Kind kind = Kind::none;
  /// A put that must have landed before the next step.
  bool confirmed = false;
  /// The flags to set on other hosts. A put takes over its peer's from a signal that follows it, so that the
  /// two are one message.
  std::vector<plan::Flag> far_flags{};
  int distance = 0;
  /// What is left of a signal's flags.
  std::vector<plan::Flag> near_flags{};
};

/// By step. A plan with several hosts is from `plan::across_hosts`.
std::vector<Crossing> crossings_of(const plan::Plan& plan, int rank);

/// Whether a rank may wait for the host of a peer that has already finished the call.
bool needs_answers(const plan::Plan& plan);

}  // namespace peerloom::execute
