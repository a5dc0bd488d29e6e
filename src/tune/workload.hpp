#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/collective.hpp"
#include "base/names.hpp"
#include "peerloom/types.hpp"

namespace peerloom::tune {

enum class Buffers : std::uint8_t { plain, symmetric };

/// A collective call, all but its size.
struct Workload {
  Collective collective = Collective::all_reduce;
  DataType type = DataType::float32;
  Reduce op = Reduce::sum;
  Buffers buffers = Buffers::plain;
  bool in_place = false;
  /// A name in the catalog, or empty to leave the choice to the library.
  std::string_view algorithm{};

  /// As in nccl-tests, a call's size is that of the longer of its two buffers. This is how many bytes of it
  /// each element of the call's count stands for.
  constexpr std::size_t bytes_per_count(int ranks) const {
    const int blocks = input_blocks(collective, ranks) * output_blocks(collective, ranks);
    return size_of(type) * static_cast<std::size_t>(blocks);
  }
};

}  // namespace peerloom::tune

template <>
struct peerloom::Names<peerloom::tune::Buffers> {
  static constexpr auto all = std::to_array<std::string_view>({"plain", "symmetric"});
};
