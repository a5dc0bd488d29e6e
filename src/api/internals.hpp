#pragma once

#include "ops/engine.hpp"
#include "peerloom/group.hpp"

namespace peerloom {

class Halo;

/// The way behind a `Group`, for the project's own command and tests.
struct Internals {
  static bool is_open(const Group& group) { return group.state_ != nullptr; }
  /// Throws `InvalidArgument` unless the group is open.
  static ops::Engine& engine(const Group& group);
  /// See `Engine::skip_to_call`.
  static void skip_to_call(Halo& halo, std::uint32_t number);
  static ops::Scale scale_of(const Factor& factor);
};

}  // namespace peerloom
