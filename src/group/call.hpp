#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "base/collective.hpp"
#include "peerloom/types.hpp"

namespace peerloom::group {

/// What all ranks must agree on in one collective call.
struct Call {
  enum class Kind : std::uint8_t {
    none,
    collective,
    /// A pre-multiplied sum.
    scaled,
    /// With a count per rank, which each pair of ranks compares.
    uneven,
    /// A collective that its plan defines.
    custom,
    barrier,
    start,
    meet,
    allocate,
    rendezvous,
    split,
    add_algorithm,
    set_default,
    load,
    peer_pool,
    make_halo,
    /// A product with a collective, or a norm after one. `count` has the rows above the 32 bits of their
    /// length, and `root` the activation.
    matmul,
    rms_norm,
    /// These are between a pair of ranks, and stay out of the log.
    send,
    receive,
    halo,
    /// These are only in a `Stall`.
    signal,
    shrink,
  };
  using Words = std::array<std::uint64_t, 2>;
  /// As the peer of a receive, in a `Stall`.
  static constexpr std::uint16_t any_rank = 0xffff;

  /// Elements per block, or bytes of memory.
  std::uint64_t count = 0;
  Kind kind = Kind::none;
  Collective collective = Collective::all_reduce;
  DataType type = DataType::uint8;
  Reduce op = Reduce::sum;
  /// Or the peer of a message.
  std::uint16_t root = 0;
  /// A position in `algorithms::catalog()`, past it an `AddedAlgorithm`, and past those a tuned plan.
  std::uint16_t algorithm = 0;

  Words words() const { return std::bit_cast<Words>(*this); }
  static Call from(Words words) { return std::bit_cast<Call>(words); }
  bool operator==(const Call&) const = default;
};

/// The numbers from this on are of the plans that tuning has made, in that order.
inline constexpr std::uint16_t first_tuned_algorithm = 0x4000;

/// How a call names an algorithm that the user has added.
struct AddedAlgorithm {
  /// In the order of adding.
  std::size_t position = 0;
  /// Whether it goes through scratch, because the buffers do not suit the plan as it is.
  bool staged = false;

  static std::optional<AddedAlgorithm> of(std::uint16_t number);
  std::uint16_t number() const;
};

/// Of a `matmul` or an `rms_norm`: "matmul_all_reduce".
std::string_view fused_name(const Call& call);

/// As a user would write it: "all_reduce(count 1024, float32, sum)".
std::string describe(const Call& call);

/// A message that shows both calls.
std::string describe_mismatch(int rank, const Call& call, int peer, const Call& peers_call);

}  // namespace peerloom::group
