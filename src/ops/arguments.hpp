#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ops/request.hpp"

/// Checks of what a user passes. Each throws an `InvalidArgument` that starts with the name of the call.
namespace peerloom::ops {

[[noreturn]] void refuse(std::string_view call, std::string_view reason);

/// The type is one, the pointer is aligned to it and not null, and the length is possible.
void check_view(std::string_view call, std::string_view role, ConstView view);

void check_peer(std::string_view call, int peer, int ranks);

/// Checks views, counts, operation and overlap, and returns the number of elements in a block.
std::size_t check_request(const Request& request, int rank, int ranks);

}  // namespace peerloom::ops
