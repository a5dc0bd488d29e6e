#pragma once

#include <optional>
#include <span>
#include <string>

namespace peerloom::execute {

/// An expression in `rank`, of the form b + a * ((rank + c) % ranks), that has these values.
/// There is one entry per rank, and an empty one may be anything.
std::optional<std::string> fit_formula(std::span<const std::optional<int>> values);

}  // namespace peerloom::execute
