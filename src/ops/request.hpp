#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "base/collective.hpp"
#include "peerloom/types.hpp"

namespace peerloom::ops {

/// The factor of a pre-multiplied sum: a number, or the address of an element on the device.
struct Scale {
  std::variant<double, std::int64_t, const void*> value;
};

/// A collective call as the user made it.
struct Request {
  Collective collective = Collective::all_reduce;
  ConstView input{};
  View output{};
  Reduce op = Reduce::sum;
  std::optional<Stream> stream{};
  std::string_view algorithm{};
  int root = 0;
  std::optional<Scale> scale{};
  /// `algorithm` names an added custom collective, and `collective` means nothing.
  bool custom = false;
  /// The tuner's: a value for `group::Call::algorithm`, which takes the place of `algorithm`.
  std::optional<std::uint16_t> candidate{};
};

/// An all-gather or all-to-all with a count per rank.
struct UnevenRequest {
  Collective collective = Collective::all_to_all;
  ConstView input{};
  View output{};
  /// Only for all-to-all.
  std::span<const std::size_t> input_counts{};
  std::span<const std::size_t> output_counts{};
  std::optional<Stream> stream{};
};

}  // namespace peerloom::ops
