#pragma once

#include <memory>

#include "ops/engine.hpp"
#include "peerloom/group.hpp"

namespace peerloom {

struct [[gnu::visibility("hidden")]] Window::State {
  std::shared_ptr<const group::Region> region;
};

struct [[gnu::visibility("hidden")]] Group::State {
  std::unique_ptr<ops::Engine> engine;
};

}  // namespace peerloom
