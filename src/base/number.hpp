#pragma once

#include <charconv>
#include <optional>
#include <string_view>

#include "base/text.hpp"

namespace peerloom {

/// Nothing unless all of the text, less the blanks around it, is a decimal number that fits the type.
template <class Integer>
std::optional<Integer> whole_number(std::string_view text) {
  text = trim(text);
  Integer number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// Bytes, as in 4096, 4k or 1.5MiB. Throws an `InvalidArgument` that starts with `option`.
std::size_t parse_size(std::string_view option, std::string_view typed);

}  // namespace peerloom
