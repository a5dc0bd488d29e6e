#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/arithmetic.hpp"
#include "support/device_array.hpp"
#include "support/trial.hpp"

namespace peerloom::test {

/// Values that differ with each of the seed and the position.
template <class T = std::uint32_t>
std::vector<T> pattern(std::uint64_t seed, std::size_t count) {
  std::vector<T> values(count);
  const std::uint64_t start = scramble(seed + 1);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<T>(scramble(start + i));
  return values;
}

/// Collective. Elements of the group's device in either kind of memory.
template <class T = std::uint32_t>
class Memories {
 public:
  Memories(Group& group, std::size_t count)
      : plain_(group.device().allocate(count * sizeof(T))), symmetric_(group.allocate<T>(count)) {}

  std::span<T> in(Memory memory) const {
    return memory == Memory::plain ? std::span(static_cast<T*>(plain_.data()), symmetric_.size())
                                   : symmetric_.local();
  }

 private:
  Buffer plain_;
  Symmetric<T> symmetric_;
};

}  // namespace peerloom::test
