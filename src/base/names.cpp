#include "base/names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "peerloom/error.hpp"

namespace peerloom {

bool same_name(std::string_view a, std::string_view b) {
  const auto skip = [](std::string_view& text) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of("-_ \t\r\n")));
  };
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  for (skip(a), skip(b); !a.empty() && !b.empty(); skip(a), skip(b)) {
    if (lower(a.front()) != lower(b.front())) return false;
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
  return a.empty() && b.empty();
}

std::size_t choose(std::string_view what, std::string_view text, std::span<const std::string_view> choices) {
  for (std::size_t i = 0; i < choices.size(); ++i) {
    if (same_name(text, choices[i])) return i;
  }
  throw InvalidArgument(fmt::format("{}: {} is not one of {}", what, quote(text), fmt::join(choices, ", ")));
}

}  // namespace peerloom
