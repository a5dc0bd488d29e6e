#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/names.hpp"
#include "ops/request.hpp"

/// Checks of what a user passes. Each throws an `InvalidArgument` that starts with the name of the call.
namespace peerloom::ops {

[[noreturn]] void refuse(std::string_view call, std::string_view reason);

/// The type is one, the pointer is aligned to it and not null, and the length is possible.
void check_view(std::string_view call, std::string_view role, ConstView view);

/// Both views are sound, and of one length in bytes.
void check_copy(ConstView to, ConstView from);

void check_peer(std::string_view call, int peer, int ranks);

/// The buffers that a collective takes on one rank.
struct Shape {
  std::string_view call;
  /// 0 for a buffer that the rank does not need.
  std::size_t input_blocks = 1;
  std::size_t output_blocks = 1;
  /// How many blocks after the input the output starts in a call in place, if there is such a call.
  std::optional<int> in_place_at{};

  static Shape of(Collective collective, int rank, int ranks, int root) {
    const int inputs = peerloom::input_blocks(collective, ranks);
    const int outputs = peerloom::output_blocks(collective, ranks);
    return {name_of(collective), has_input(collective, rank, root) ? static_cast<std::size_t>(inputs) : 0,
            has_output(collective, rank, root) ? static_cast<std::size_t>(outputs) : 0,
            (inputs == 1 ? 0 : rank) - (outputs == 1 ? 0 : rank)};
  }
};

/// A request's buffers, found in order. One that the rank does not need is empty.
struct Buffers {
  ConstView input;
  View output;
  /// Of one block.
  std::size_t count = 0;
  DataType type = DataType::uint8;
  bool in_place = false;
};

/// Checks views, counts, operation and overlap.
Buffers check_request(const Request& request, const Shape& shape);

/// Where each block starts, in bytes, and where the last one ends.
using Starts = std::array<std::size_t, max_ranks + 1>;

/// Checks views, counts and overlap, and returns whether the call is in place.
bool check_request(const UnevenRequest& request, int rank, int ranks, Starts& inputs, Starts& outputs);

}  // namespace peerloom::ops
