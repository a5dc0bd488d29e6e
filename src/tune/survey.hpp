#pragma once

#include <span>
#include <string>
#include <vector>

#include "tune/meter.hpp"
#include "tune/outcome.hpp"

namespace peerloom::tune {

/// Collective. Sets each built-in algorithm that can make the meter's call beside the rows that it has
/// measured. The winner is simply the fastest. One whose results are wrong gets a line in `faults` instead.
Series survey(Meter& meter, std::span<const Row> rows, std::vector<std::string>& faults);

}  // namespace peerloom::tune
