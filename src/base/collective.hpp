#pragma once

#include <cstdint>

namespace peerloom {

enum class Collective : std::uint8_t { all_reduce, all_gather, reduce_scatter };

/// The most ranks that a group on one host can have.
inline constexpr int max_ranks = 64;

/// A buffer is a row of *blocks*, each as long as the call's count.
constexpr int input_blocks(Collective collective, int ranks) {
  return collective == Collective::reduce_scatter ? ranks : 1;
}
constexpr int output_blocks(Collective collective, int ranks) {
  return collective == Collective::all_gather ? ranks : 1;
}
constexpr bool reduces(Collective collective) { return collective != Collective::all_gather; }

}  // namespace peerloom
