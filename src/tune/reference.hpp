#pragma once

// What a collective must give, worked out one element at a time. It shares no code with any backend.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/collective.hpp"
#include "peerloom/types.hpp"
#include "tune/arithmetic.hpp"

namespace peerloom::plan {
struct Plan;
}

namespace peerloom::tune {

enum class Data : std::uint8_t {
  /// Finite values whose sums depend on order and rounding, and whose products stay in range.
  moderate,
  /// Any bit pattern, with many NaNs, infinities, signed zeros, subnormals and small integers.
  any_bits,
  /// Values that every operation combines to the same bits, in any order and with any number of roundings,
  /// provided that it takes the same element from each rank.
  exact,
  /// For floats, 1 and -1: likewise exact from any elements, but a sum only up to `most_exact_terms` of them.
  signs,
};

bool is_floating(DataType type);
/// Of a floating type.
std::uint64_t most_exact_terms(DataType type);

/// `wanted`, unless the named algorithm would round it otherwise than the reference does. No name means the
/// library's own choice.
Data data_for(Collective collective, std::string_view algorithm, DataType type, Data wanted);

/// Inputs repeat after this many elements, so that long messages are filled and checked at the speed of
/// memory. It is a prime that no piece, slot or usual count is a multiple of: misplaced data still shows.
inline constexpr std::size_t data_period = 93'083;

/// Writes elements [first, first + out.count) of a rank's input. `out` is host memory.
void fill(View out, std::uint64_t seed, int rank, std::size_t first, Data data);

/// A factor for each rank of a pre-multiplied sum. They keep exact data exact.
std::vector<Number> factors_for(DataType type, int ranks, Data data);

/// A call on inputs made by `fill`, as one rank sees it.
struct Expected {
  Collective collective;
  Reduce op;
  int rank;
  int ranks;
  std::uint64_t seed;
  Data data;
  int root = 0;
  /// By rank, if the call is a pre-multiplied sum.
  std::vector<Number> factors{};
  /// A sound plan of a custom collective, whose stated result takes the place of `collective`.
  const plan::Plan* custom = nullptr;
};

// These two leave out the parts of an output of which the call requires nothing, such as all of it on a rank
// that is not the root of a reduce.

/// How many elements of a rank's whole output differ, in any bit, from the right ones.
std::size_t count_wrong(ConstView output, const Expected& expected);

/// Fills a rank's whole output so that every bit of it is wrong.
void poison(View output, const Expected& expected);

/// How many elements differ from what `fill` writes.
std::size_t count_changed(ConstView input, std::uint64_t seed, int rank, std::size_t first, Data data);

}  // namespace peerloom::tune
