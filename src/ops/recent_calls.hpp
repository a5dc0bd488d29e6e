#pragma once

#include <array>
#include <cstdint>

#include "base/arithmetic.hpp"
#include "execute/executor.hpp"
#include "ops/request.hpp"

namespace peerloom::ops {

/// What recent requests have come to. A program's loop makes the same few calls over and over, and checking
/// and placing a small one takes a fifth as long as the call itself.
class RecentCalls {
 public:
  struct Entry {
    std::array<std::uint64_t, 6> key{};
    execute::Work work{};
    /// Null until the entry is filled.
    execute::Routine* routine = nullptr;
    /// Of the input and the output. `work` does not own them, since memory must go when its window does.
    std::array<std::weak_ptr<const group::Region>, 2> regions{};

    void fill(execute::Work resolved, execute::Routine& chosen) {
      work = std::move(resolved);
      regions = {work.input_at.region, work.output_at.region};
      for (group::Location* location : {&work.input_at, &work.output_at})
        location->region = {std::shared_ptr<void>(), location->region.get()};
      routine = &chosen;
    }

    /// Keeps the regions for a call, since any thread may drop a window. Nothing if one has just gone.
    std::optional<std::array<std::shared_ptr<const group::Region>, 2>> hold() const {
      std::array held{regions[0].lock(), regions[1].lock()};
      if (held[0] != work.input_at.region || held[1] != work.output_at.region) return std::nullopt;
      return held;
    }
  };

  /// A name or a factor would have to be compared too, and is rare.
  static bool takes(const Request& request) {
    return request.algorithm.empty() && !request.scale && !request.custom;
  }

  /// `windows` is the heap's `changes()`.
  Entry& entry_for(const Request& request, std::uint64_t windows) {
    const auto bits = [](auto value, int shift) { return static_cast<std::uint64_t>(value) << shift; };
    const std::array<std::uint64_t, 6> key{
        address_of(request.input.data),
        address_of(request.output.data),
        request.input.count,
        request.output.count,
        bits(request.collective, 0) | bits(request.op, 8) | bits(request.input.type, 16) |
            bits(request.output.type, 24) | bits(request.root, 32),
        bits(windows, 17) | (request.candidate ? bits(1, 16) | *request.candidate : 0)};
    Entry& entry = entries_[(key[0] + 3 * key[1] + key[2] + key[4] + key[5] % 65536) * 0x9e3779b97f4a7c15 >>
                            (64 - index_bits)];
    std::uint64_t difference = 0;
    for (std::size_t i = 0; i < key.size(); ++i) difference |= key[i] ^ entry.key[i];
    if (difference != 0) [[unlikely]] {
      entry.key = key;
      entry.routine = nullptr;
    }
    return entry;
  }

  /// For when the choice of algorithms changes.
  void forget() {
    for (Entry& entry : entries_) entry.routine = nullptr;
  }

 private:
  static constexpr int index_bits = 6;
  std::array<Entry, 1 << index_bits> entries_;
};

}  // namespace peerloom::ops
