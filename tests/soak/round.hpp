#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.hpp"
#include "peerloom/group.hpp"
#include "peerloom/halo.hpp"

namespace peerloom::soak {

/// The same numbers from the same seed, on any machine.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(scramble(seed)) {}

  std::uint64_t next() { return scramble(++state_); }
  std::size_t below(std::size_t end) { return next() % end; }
  bool one_in(std::size_t times) { return below(times) == 0; }
  template <class Values>
  auto among(const Values& values) {
    return values[below(std::size(values))];
  }

 private:
  std::uint64_t state_;
};

/// A group, and what its rounds need. It is made collectively.
struct Team {
  static constexpr std::size_t bytes = std::size_t{12} << 20;

  Team(Group& members, std::uint64_t seed);

  Group& group;
  Buffer plain;
  Window symmetric;
  HaloAxis axis;
  Halo halo;
};

/// Some calls that are made one after the other, each on a place of its own, and checked together. What they
/// leave is compared with a picture of all the memory that they might have touched.
class Rounds {
 public:
  static constexpr int calls = 25;

  /// On a device, each type and operation is kernels to compile, so `frugal` rounds keep to a few.
  explicit Rounds(bool frugal);

  /// Collective, with one seed. Throws an `Error` that describes the first call with a wrong byte.
  void run(Team& team, std::uint64_t seed);

 private:
  class Round;

  bool frugal_;
  /// Any bits. Each input is a stretch of them.
  std::vector<std::byte> noise_;
  /// For plain and for symmetric memory.
  std::array<std::vector<std::byte>, 2> before_;
  std::array<std::vector<std::byte>, 2> after_;
};

}  // namespace peerloom::soak
