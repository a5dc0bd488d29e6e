#include "base/number.hpp"

#include <fmt/core.h>

#include <cmath>

#include "base/names.hpp"
#include "peerloom/error.hpp"

namespace peerloom {
namespace {

/// More than any machine has, and small enough for a double to hold every size up to it.
constexpr std::size_t largest_size = std::size_t{1} << 50;

/// As in nccl-tests, every unit is a power of 1024, however it is spelt.
std::optional<double> bytes_in_unit(std::string_view unit) {
  if (unit.empty() || same_name(unit, "b") || same_name(unit, "byte") || same_name(unit, "bytes")) return 1;
  double bytes = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    bytes *= 1024;
    for (const char* suffix : {"", "b", "i", "ib"}) {
      if (same_name(unit, prefix + suffix)) return bytes;
    }
  }
  return std::nullopt;
}

}  // namespace

std::size_t parse_size(std::string_view option, std::string_view typed) {
  const std::string_view text = trim(typed);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto unit = bytes_in_unit(text.substr(static_cast<std::size_t>(end - text.data())));
  if (error != std::errc() || !unit || !(number >= 0) || (*unit == 1 && number != std::floor(number))) {
    throw InvalidArgument(fmt::format("{} takes a size in bytes, such as 4096, 4k, 4KiB or 1.5M, not {}",
                                      option, quote(typed)));
  }
  if (number * *unit > static_cast<double>(largest_size)) {
    throw InvalidArgument(
        fmt::format("{} takes a size up to {}, not {}", option, format_bytes(largest_size), quote(typed)));
  }
  return static_cast<std::size_t>(number * *unit);
}

}  // namespace peerloom
