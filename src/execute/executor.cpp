#include "execute/executor.hpp"

namespace peerloom::execute {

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
