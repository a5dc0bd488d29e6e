#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "group/rank_set.hpp"

namespace peerloom::group {

/// An error in a form that can be put in shared memory or sent to another process.
struct Failure {
  enum class Kind : std::uint8_t {
    none,
    other,
    invalid_argument,
    unavailable,
    out_of_memory,
    device,
    timeout,
    peer_lost,
    mismatch,
    aborted,
  };

  /// The set that `GroupFailure::ranks` gives.
  std::uint64_t culprits = 0;
  Kind kind = Kind::none;
  std::array<char, 895> text{};

  Failure() = default;
  /// A long message is cut.
  Failure(Kind failure_kind, std::string_view message, std::uint64_t set = 0);

  /// The exception being handled, as the doing of `rank`.
  static Failure caught(int rank);
  /// The same, where a timeout, a loss or a mismatch is also to be passed on, as it is.
  static Failure in_start_up(int rank);
  static Failure death(std::span<const int> ranks);

  explicit operator bool() const { return kind != Kind::none; }
  [[noreturn]] void raise() const;
};

/// Runs `action`, and returns what it throws. A group's failure is not one rank's doing, and passes through.
template <class Action>
Failure attempt(int rank, Action&& action) {
  try {
    action();
    return {};
  } catch (...) {
    return Failure::caught(rank);
  }
}

}  // namespace peerloom::group
