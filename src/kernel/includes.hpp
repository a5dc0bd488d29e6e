#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernel/digest.hpp"
#include "peerloom/source.hpp"

namespace peerloom::kernel {

/// The files on disk that a source may include, as they were at one time.
///
/// NVRTC does not tell what it has read, so they are found from the text: every place where each `#include`
/// could lead, whether or not a file is there, since one that appears may hide another.
class Includes {
 public:
  explicit Includes(const Source& source);

  /// False if a macro or an option names a file in a way that cannot be followed. Nothing may be cached then.
  bool complete() const { return complete_; }
  /// Whether it may include any of peerloom/device/.
  bool uses_device_headers() const { return uses_device_headers_ || !complete_; }
  /// Of the files' paths and contents.
  const Digest& digest() const { return digest_; }
  /// Costs one `stat` a place.
  bool unchanged() const;

 private:
  class Search;
  /// Device, inode, size and times of a file, or zeros.
  using Stamp = std::array<std::int64_t, 5>;
  struct Place {
    std::string path;
    Stamp stamp{};
    /// Set if the file was so new that another write might leave its times as they are.
    std::optional<Digest> contents{};
  };

  static Stamp stamp_of(const std::string& path);

  std::vector<Place> places_;
  Digest digest_;
  bool complete_ = true;
  bool uses_device_headers_ = false;
};

}  // namespace peerloom::kernel
