#pragma once

#include <chrono>
#include <memory>

#include "group/hosts/exchange.hpp"

namespace peerloom::group {

/// An exchange through the PMIx server of the launcher that started this process as `rank` of `size`.
/// Throws `Unavailable` if libpmix cannot be loaded or finds no server.
std::unique_ptr<Exchange> make_pmix_exchange(int rank, int size, std::chrono::nanoseconds timeout);

}  // namespace peerloom::group
