#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include "peerloom/types.hpp"

namespace peerloom::tune {

using Number = std::variant<double, std::int64_t>;

/// The value of one element. A uint64 wraps.
Number value_at(DataType type, const void* element);

/// The definition of a reduction, one element at a time: combines `sources`, each as long as `out`, from
/// left to right. An average divides by `divisor`. If there are `factors`, each source is multiplied by its
/// own first. It needs the default floating-point mode.
void reduce_in_order(View out, std::span<const void* const> sources, Reduce op, int divisor,
                     std::span<const Number> factors = {});

}  // namespace peerloom::tune
