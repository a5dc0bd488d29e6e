#pragma once

#include <span>
#include <string>

#include "tune/report.hpp"

namespace peerloom::cli {

/// What `peerloom bench --json` prints.
std::string format_json(const tune::Conditions& conditions, std::span<const tune::Row> rows);

}  // namespace peerloom::cli
