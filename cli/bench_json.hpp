#pragma once

#include <span>
#include <string>

#include "tune/outcome.hpp"

namespace peerloom::cli {

/// What `peerloom bench --json` prints.
std::string format_json(const tune::Conditions& conditions, std::span<const tune::Row> rows);
/// What `peerloom tune --json` prints.
std::string format_json(const tune::Outcome& outcome);

}  // namespace peerloom::cli
