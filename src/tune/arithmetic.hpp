#pragma once

#include <span>

#include "peerloom/types.hpp"

namespace peerloom::tune {

/// The definition of a reduction, one element at a time: combines `sources`, each as long as `out`, from
/// left to right. An average divides by `divisor`. It needs the default floating-point mode.
void reduce_in_order(View out, std::span<const void* const> sources, Reduce op, int divisor);

}  // namespace peerloom::tune
