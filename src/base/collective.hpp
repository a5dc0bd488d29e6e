#pragma once

#include "peerloom/types.hpp"

namespace peerloom {

/// The most ranks that a group on one host can have.
inline constexpr int max_ranks = 64;

/// A buffer is a row of *blocks*, each as long as the call's count.
constexpr int input_blocks(Collective collective, int ranks) {
  using enum Collective;
  return collective == reduce_scatter || collective == all_to_all || collective == scatter ? ranks : 1;
}
constexpr int output_blocks(Collective collective, int ranks) {
  using enum Collective;
  return collective == all_gather || collective == all_to_all || collective == gather ? ranks : 1;
}

constexpr bool reduces(Collective collective) {
  using enum Collective;
  return collective == all_reduce || collective == reduce_scatter || collective == reduce;
}

constexpr bool only_root_has_input(Collective collective) {
  return collective == Collective::broadcast || collective == Collective::scatter;
}
constexpr bool only_root_has_output(Collective collective) {
  return collective == Collective::reduce || collective == Collective::gather;
}
constexpr bool is_rooted(Collective collective) {
  return only_root_has_input(collective) || only_root_has_output(collective);
}

constexpr bool has_input(Collective collective, int rank, int root) {
  return rank == root || !only_root_has_input(collective);
}
constexpr bool has_output(Collective collective, int rank, int root) {
  return rank == root || !only_root_has_output(collective);
}

}  // namespace peerloom
