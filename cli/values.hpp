#pragma once

// What options' values mean. A bad one is an `InvalidArgument` that says what would be right.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/number.hpp"
#include "peerloom/types.hpp"

namespace peerloom::cli {

/// `noun` says what it is, as in "number of ranks".
int parse_number(std::string_view option, std::string_view noun, std::string_view text, int least, int most);
/// Whole numbers from `least` up, with 'x' or ',' between them.
std::vector<std::int64_t> parse_numbers(std::string_view option, std::string_view text, int least,
                                        std::size_t most_numbers);
/// As many of those as `form` has, which is like "MxN".
std::vector<std::int64_t> parse_extents(std::string_view option, std::string_view text, std::string_view form,
                                        int least);
DataType parse_type(std::string_view name);
Reduce parse_op(std::string_view option, std::string_view name);

/// Throws now, rather than after a long run, if the file is one that cannot be made.
void check_writable(const std::string& path);

}  // namespace peerloom::cli
