#pragma once

#include <span>
#include <string>

#include "peerloom/types.hpp"

namespace peerloom::backend {

/// A file that device source may include.
struct Header {
  const char* name;
  const char* text;
};

/// The backend's run-time compiler and its version. Throws `Unavailable` if it cannot be loaded.
std::string compiler_version(Backend backend);

/// Compiles device source for `target`, which need not be present. An error carries the compiler's log.
std::string compile(Backend backend, const std::string& source, std::span<const Header> headers,
                    const std::string& target);

}  // namespace peerloom::backend
