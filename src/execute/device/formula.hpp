#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace peerloom::execute {

/// One entry per rank. An empty one may be anything.
using ByRank = std::vector<std::optional<int>>;

/// An expression in `rank` and `i` that has the values `values[i][rank]`. For each `i` it is of the form
/// b + a * ((rank + c) % ranks). Where `b` and `c` do not follow `i` in a line, it is a `pick` among those.
std::optional<std::string> fit_formula(std::span<const ByRank> values);

}  // namespace peerloom::execute
