#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tune/outcome.hpp"

namespace peerloom::tune {

/// What a page calls things.
struct PageWords {
  std::string_view title;
  std::string_view incumbent;
  std::string_view winner;
};

/// One HTML page that needs no other file and runs no script. `notes` are plain text.
std::string format_page(const PageWords& words, std::span<const Series> series,
                        std::span<const std::string> notes);

}  // namespace peerloom::tune
