#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>

#include "base/collective.hpp"
#include "peerloom/types.hpp"

namespace peerloom::group {

/// What all ranks must agree on in one collective call.
struct Call {
  enum class Kind : std::uint8_t { none, collective, barrier, start, meet, allocate, rendezvous, split };
  using Words = std::array<std::uint64_t, 2>;

  /// Elements per block, or bytes of memory.
  std::uint64_t count = 0;
  Kind kind = Kind::none;
  Collective collective = Collective::all_reduce;
  DataType type = DataType::uint8;
  Reduce op = Reduce::sum;
  /// A position in `algorithms::catalog()`.
  std::uint32_t algorithm = 0;

  Words words() const { return std::bit_cast<Words>(*this); }
  static Call from(Words words) { return std::bit_cast<Call>(words); }
  bool operator==(const Call&) const = default;
};

/// As a user would write it: "all_reduce(count 1024, float32, sum)".
std::string describe(const Call& call);

/// A message that shows both calls.
std::string describe_mismatch(int rank, const Call& call, int peer, const Call& peers_call);

}  // namespace peerloom::group
