#pragma once

#include <array>

#include "api/internals.hpp"
#include "ops/tuning/agreement.hpp"

namespace peerloom::test {

/// Collective. Tunes the group so that `recipe` serves float32 calls of any size on that kind of buffer.
inline void force(Group& group, bool symmetric, const ops::Recipe& recipe) {
  ops::Engine& engine = Internals::engine(group);
  const ops::Hardware hardware =
      ops::agree_on_hardware(engine.member(), engine.device(), engine.ranks_per_device());
  engine.add_tuning(std::array{ops::TuningEntry{
      {hardware, recipe.collective, DataType::float32, symmetric}, 0, std::size_t{1} << 40, recipe}});
}

}  // namespace peerloom::test
