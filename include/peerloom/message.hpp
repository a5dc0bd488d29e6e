#pragma once

#include "peerloom/types.hpp"

namespace peerloom {

/// The messages of `Group::send_receive`.
struct Send {
  ConstView data{};
  int peer = 0;
};
struct Receive {
  View data{};
  int peer = 0;
};

}  // namespace peerloom
