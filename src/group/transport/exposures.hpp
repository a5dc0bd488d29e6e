#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backend/device.hpp"
#include "group/transport/far.hpp"

namespace peerloom::group {

/// The regions of one rank that ranks on other hosts can address. Each is kept until all have let it go.
class Exposures {
 public:
  struct Entry {
    std::shared_ptr<backend::Memory> memory{};
    std::span<std::byte> bytes{};
    /// A bit for each rank that may still use it.
    std::uint64_t holders = 0;
    /// A window of the user's, as opposed to the library's own memory.
    bool window = false;
    /// Stands after the memory, so that it is undone first.
    std::shared_ptr<void> registration{};
  };

  /// Returns the key. Throws `OutOfMemory` if none is free.
  std::uint32_t add(Entry entry);
  /// Null unless those bytes lie in a region.
  std::byte* find(Far place, std::size_t bytes) const;

  void release(std::uint32_t key, int holder);
  void release_all(int holder);
  /// Whether any of `holders` holds a window.
  bool has_window_of(std::uint64_t holders) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace peerloom::group
