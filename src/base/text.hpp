#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace peerloom {

/// A user's text, fit for one line of a message: in quotes, with control characters escaped, cut if long.
std::string quote(std::string_view text);

/// `text` without the blanks at its ends.
std::string_view trim(std::string_view text);

/// "16 B", "1.5 MiB".
std::string format_bytes(std::size_t bytes);

/// "rank 3", "ranks 1, 2 and 5".
std::string format_ranks(std::span<const int> ranks);

/// Throws an `Error` that says what failed, and why according to `errno`.
[[noreturn]] void throw_errno(std::string_view what);

}  // namespace peerloom
