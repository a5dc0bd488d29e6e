#include "execute/executor.hpp"

#include <algorithm>

namespace peerloom::execute {

std::size_t Blocks::longest() const {
  std::size_t most = 0;
  for (std::size_t peer = 0; peer + 1 < output.size(); ++peer) most = std::max({most, to(peer), from(peer)});
  return most;
}

bool Condition::holds_for(std::uint64_t word_value) const {
  switch (compare) {
    case Compare::equal: return word_value == value;
    case Compare::not_equal: return word_value != value;
    case Compare::greater: return word_value > value;
    case Compare::greater_equal: return word_value >= value;
    case Compare::less: return word_value < value;
    case Compare::less_equal: return word_value <= value;
  }
  return false;
}

}  // namespace peerloom::execute
