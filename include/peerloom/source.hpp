#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "peerloom/error.hpp"
#include "peerloom/export.hpp"

namespace peerloom {

/// Device code, and all that is needed to compile it. It may always include what is in `peerloom/device/`.
struct PEERLOOM_API Source {
  /// A header that is given as text, under the name by which it is included.
  struct Header {
    std::string name{};
    std::string text{};

    bool operator==(const Header&) const = default;
  };

  /// What the compiler's messages call it.
  std::string name = "source";
  std::string text{};
  std::vector<Header> headers{};
  /// Where other headers are looked for, in order.
  std::vector<std::string> include_dirs{};
  /// For the backend's compiler, one word each, such as "-DTILE=16".
  std::vector<std::string> options{};
  /// Kernel templates to instantiate, such as "scale<float>". Each is also its kernel's name.
  std::vector<std::string> instantiations{};

  /// The file's text under the file's name, with its folder as the first include folder.
  static Source from_file(const std::string& path);

  bool operator==(const Source&) const = default;
};

/// Where a bundle came from: the dearest thing that was needed to make it.
enum class Origin : std::uint8_t {
  /// The process had built the source for all of its devices together.
  bundle,
  /// The process had binaries for such devices, or another thread was making them.
  memory,
  disk,
  compiler,
  /// It was read from a saved bundle.
  saved,
};

}  // namespace peerloom
