#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/compiler.hpp"
#include "base/descriptor.hpp"
#include "base/settings.hpp"
#include "kernel/digest.hpp"

namespace peerloom::kernel {

/// A folder of checksummed entries, which any number of processes may share. Whatever is wrong with it
/// is a miss, and never an error.
class DiskCache {
 public:
  /// What an entry is, for people.
  struct Label {
    std::string name;
    std::string target;
  };
  struct Listed {
    std::string key;
    /// Empty if the entry is damaged.
    std::optional<Label> label;
    std::uint64_t bytes = 0;
    std::chrono::system_clock::time_point used;
  };

  /// The right to make one entry. Other processes wait while this lives, and while its process does.
  class Turn {
   public:
    Turn(std::string path, std::chrono::nanoseconds patience);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    std::string path_;
    Descriptor file_;
  };

  explicit DiskCache(const Settings& settings);

  const std::string& folder() const { return folder_; }
  std::optional<std::string> find(const Digest& key) const;
  /// For an entry that `Writer::binary` has written.
  std::optional<backend::Binary> find_binary(const Digest& key) const;
  /// Waits for another process's turn, but not for ever. Look for the entry again afterwards.
  /// A process must not take two turns at one key.
  Turn take_turn(const Digest& key) const;
  /// Then removes the least recently used entries, until the rest fit.
  void store(const Digest& key, const Label& label, std::string_view contents) const;

  /// The most recently used first. Both throw if the folder is there and cannot be used.
  std::vector<Listed> list() const;
  /// Returns how many entries there were. It leaves files that are not the cache's.
  std::size_t clear() const;

 private:
  bool enabled() const { return !folder_.empty() && most_bytes_ != 0; }
  std::string path_of(const Digest& key, std::string_view suffix) const;
  void trim() const;

  std::string folder_;
  std::uint64_t most_bytes_;
  std::chrono::nanoseconds patience_;
  LogLevel log_;
};

}  // namespace peerloom::kernel
