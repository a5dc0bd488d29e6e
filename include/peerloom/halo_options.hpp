#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "peerloom/tensor.hpp"

namespace peerloom {

/// What a halo gets where the domain ends. The examples pad `a b c` by two in front.
enum class Boundary : std::uint8_t {
  /// `0 0 | a b c`
  zero,
  /// `b c | a b c`
  periodic,
  /// `c b | a b c`
  reflect,
  /// `a a | a b c`
  replicate,
  /// Whatever it holds.
  keep,
};

/// One axis of a grid of ranks. Ranks fill the grid in row-major order.
struct HaloAxis {
  /// Which of the tensor's axes. A negative one counts from the last.
  int axis = 0;
  int ranks = 1;
  /// The widths of the halos in front of the interior and behind it.
  std::int64_t before = 1;
  std::int64_t after = 1;
  Boundary boundary = Boundary::zero;

  bool operator==(const HaloAxis&) const = default;
};

struct HaloOptions {
  /// Whether to fill what lies in the halos of several axes at once. Otherwise that is left as it is.
  bool corners = true;
  /// The most thread blocks, and so multiprocessors, that a call takes on this rank. It never takes more than
  /// a collective of the group does.
  std::optional<int> max_blocks{};
};

/// The four tensors of one axis, for a rank that keeps no padded tensor. Along the axis, what comes from the
/// rank in front or goes to the rank behind is `HaloAxis::before` wide, and the other two `HaloAxis::after`.
struct Edges {
  Tensor send_before;
  Tensor send_after;
  Tensor receive_before;
  Tensor receive_after;
};

/// In one call of a `Halo`.
inline constexpr std::size_t max_halo_tensors = 16;

}  // namespace peerloom
