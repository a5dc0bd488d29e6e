#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "plan/names.hpp"
#include "plan/plan.hpp"

namespace peerloom::ops {

/// How to make a plan: an algorithm, and what tuning has changed in it. Each 0 leaves a thing as it was.
struct Recipe {
  Collective collective = Collective::all_reduce;
  /// A name in the catalog, or else that of `plan`.
  std::string algorithm{};
  /// The user's.
  std::shared_ptr<const plan::Plan> plan{};

  // These two change the steps, which must then be proved again. A plan of the user's keeps its protocol, and
  // can only be folded.
  std::optional<Protocol> protocol{};
  int workers = 0;

  // The geometry, on which no proof depends.
  int threads = 0;
  int replicas = 0;
  int piece_bytes = 0;

  Recipe without_geometry() const { return {collective, algorithm, plan, protocol, workers}; }
  /// "packets, 256 threads", or nothing if all is as it was.
  std::string changes() const;
  /// "ring (packets, 256 threads)", or "mine [own]" for a plan of the user's.
  std::string label() const;

  bool operator==(const Recipe& other) const;
};

}  // namespace peerloom::ops
