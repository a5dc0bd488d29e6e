#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"

namespace peerloom {

/// A hierarchical all-reduce for 1,024 ranks takes 310 MiB.
inline constexpr std::size_t most_file_bytes = std::size_t{512} << 20;

/// If it fails, `errno` says why.
bool write_all(const Descriptor& file, std::string_view text);

/// Throws an `InvalidArgument` if the file cannot be read or is over the limit.
std::string read_file(const std::string& path);

/// A reader of `path` sees what was there before or all of `text`, whatever happens to this process.
/// A device or a pipe is written directly. Throws an `InvalidArgument` if the file cannot be made.
void write_file(const std::string& path, std::string_view text);

}  // namespace peerloom
