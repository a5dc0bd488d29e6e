#pragma once

#include <optional>
#include <string_view>

#include "base/collective.hpp"
#include "peerloom/types.hpp"

namespace peerloom::ops {

/// A collective call as the user made it.
struct Request {
  Collective collective = Collective::all_reduce;
  ConstView input{};
  View output{};
  Reduce op = Reduce::sum;
  std::optional<Stream> stream{};
  std::string_view algorithm{};
};

}  // namespace peerloom::ops
