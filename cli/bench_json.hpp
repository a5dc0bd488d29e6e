#pragma once

// What `--json` prints.

#include <span>
#include <string>

#include "bench_halo_options.hpp"
#include "products.hpp"
#include "tune/fused_meter.hpp"
#include "tune/halo_meter.hpp"
#include "tune/outcome.hpp"

namespace peerloom::cli {

std::string format_json(const tune::Conditions& conditions, std::span<const tune::Row> rows);
std::string format_json(const HaloBench& bench, const tune::Conditions& conditions,
                        std::span<const tune::HaloRow> rows);
std::string format_json(const Products& products, Backend backend, const std::string& device,
                        std::span<const tune::GemmRow> rows);
std::string format_json(std::string_view name, const Products& products, const tune::Conditions& conditions,
                        std::span<const tune::FusedRow> rows);
std::string format_json(const tune::Outcome& outcome);

}  // namespace peerloom::cli
